package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/conf"
)

func completionCommand() subcommand {
	return subcommand{
		name: "completion", summary: "print a shell's completions", verbs: []string{"bash", "zsh", "fish"},
		usage: `Prints a script that completes nextid's subcommands and flags.

Usage:
  nextid completion bash > ~/.local/share/bash-completion/completions/nextid
  nextid completion zsh > "${fpath[1]}/_nextid"
  nextid completion fish > ~/.config/fish/completions/nextid.fish
`,
		declare: func(*pflag.FlagSet) action {
			return func(_ context.Context, line commandLine) error {
				shells := map[string]func(io.Writer){"bash": completeBash, "zsh": completeZsh, "fish": completeFish}
				shells[line.verb](os.Stdout)
				return nil
			}
		},
	}
}

// A completion is the flags and the first words that may follow a subcommand, or with no name, nextid itself.
type completion struct {
	name  string
	words []string
	flags []*pflag.Flag
}

// completions has nextid's own last, where a shell's case wants its default.
func completions() (all []completion) {
	var own completion
	conf.Flags().VisitAll(func(flag *pflag.Flag) { own.flags = append(own.flags, flag) })
	for _, s := range subcommands() {
		c := completion{name: s.name, words: s.verbs}
		flags, _ := s.flags()
		flags.VisitAll(func(flag *pflag.Flag) { c.flags = append(c.flags, flag) })
		if s.takesSettings {
			c.flags = append(c.flags, own.flags...)
		}
		all, own.words = append(all, c), append(own.words, s.name)
	}
	return append(all, own)
}

// writeCases sets the variables flags, first and place, in the syntax that bash and zsh share.
func writeCases(script io.Writer, firstWord string) {
	fmt.Fprintf(script, "\tlocal flags first place\n\tcase %s in\n", firstWord)
	for _, c := range completions() {
		pattern, place, flags := c.name, 2, "--help"
		if c.name == "" {
			pattern, place = "*", 1
		}
		for _, flag := range c.flags {
			flags += " --" + flag.Name
		}
		first := strings.Join(c.words, " ")
		fmt.Fprintf(script, "\t%s) place=%d first='%s' flags='%s' ;;\n", pattern, place, first, flags)
	}
	fmt.Fprint(script, "\tesac\n")
}

func completeBash(script io.Writer) {
	fmt.Fprint(script, "_nextid() {\n")
	writeCases(script, "${COMP_WORDS[1]}")
	fmt.Fprint(script, `	local word=${COMP_WORDS[COMP_CWORD]}
	if [[ $word == -* ]]; then
		COMPREPLY=($(compgen -W "$flags" -- "$word"))
	elif ((COMP_CWORD == place)); then
		COMPREPLY=($(compgen -W "$first" -- "$word"))
	fi
}
complete -o default -F _nextid nextid
`)
}

func completeZsh(script io.Writer) {
	fmt.Fprint(script, "#compdef nextid\n")
	writeCases(script, "$words[2]")
	fmt.Fprint(script, `	if [[ $PREFIX == -* ]]; then
		compadd -- ${=flags}
	elif ((CURRENT == place + 1)) && [[ -n $first ]]; then
		compadd -- ${=first}
	else
		_files
	fi
`)
}

func completeFish(script io.Writer) {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace
	for _, c := range completions() {
		when := "__fish_seen_subcommand_from " + c.name
		whenFirst := when + "; and not __fish_seen_subcommand_from " + strings.Join(c.words, " ")
		if c.name == "" {
			when = "not __fish_seen_subcommand_from " + strings.Join(c.words, " ")
			whenFirst = "__fish_is_first_arg"
		}
		if c.words != nil {
			fmt.Fprintf(script, "complete -c nextid -n '%s' -f -a '%s'\n", whenFirst, strings.Join(c.words, " "))
		}
		for _, flag := range c.flags {
			fmt.Fprintf(script, "complete -c nextid -n '%s' -l %s -d '%s'\n", when, flag.Name, quote(flag.Usage))
		}
	}
}
