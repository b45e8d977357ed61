package conf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

const envPrefix = "NEXTID_"

// fromKubernetes matches what Kubernetes sets in every pod, if a Service's name starts with nextid.
var fromKubernetes = regexp.MustCompile(`^(\w+_)?(SERVICE_|PORT_\d|PORT=tcp://)`)

func (s *settings) applyArgs(args []string, extra []*pflag.FlagSet) error {
	for _, flags := range extra {
		s.flags.AddFlagSet(flags)
	}
	err := s.flags.Parse(args)
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			name, _, _ = strings.Cut(short, "=")
			return fmt.Errorf("unknown flag -%.1s; flags start with two dashes, as in --%s", name, s.nearest(name).name)
		}
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, s.nearest(name).name)
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, errors.Unwrap(invalid))
	}
	if err == nil && s.flags.NArg() > 0 && len(extra) == 0 {
		// The word is not quoted, since it may be half of a password.
		return errors.New("an argument is not a flag or a subcommand; " +
			"quote a value that has spaces, and name a config file with --config")
	}
	for _, flags := range extra {
		err = cmp.Or(err, flags.Parse(append([]string{"--"}, s.flags.Args()...)))
	}
	return err
}

func (s *settings) applyEnvironment(environ []string) error {
	for _, pair := range environ {
		variable, text, _ := strings.Cut(pair, "=")
		name, isOurs := strings.CutPrefix(variable, envPrefix)
		if !isOurs || text == "" || fromKubernetes.MatchString(name+"="+text) {
			continue
		}
		flag := s.flags.Lookup(name)
		if !isSetting(flag) {
			// Other programs may use the prefix, but a near miss is a typo, and could leave a password unset.
			if near := s.nearest(name); near.edits <= len(name)/4 {
				return fmt.Errorf("unknown variable %s; did you mean %s?", variable, envName(near.name))
			}
			warning := fmt.Sprintf("the variable %s is not a setting, and is ignored; see --help", variable)
			s.Warnings = append(s.Warnings, warning)
			continue
		}
		if !flag.Changed {
			if err := flag.Value.Set(text); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
			flag.Changed = true
		}
	}
	return nil
}

func envName(setting string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

type suggestion struct {
	name  string
	edits int
}

func (s *settings) nearest(name string) (best suggestion) {
	name = normalName(name[:min(len(name), 64)])
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if edits := editDistance(name, flag.Name); isSetting(flag) && (best.name == "" || edits < best.edits) {
			best = suggestion{flag.Name, edits}
		}
	})
	return best
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				cost[i][j] = 1 + min(cost[i-2][j-2], cost[i-1][j], cost[i][j-1])
			default:
				cost[i][j] = 1 + min(cost[i-1][j-1], cost[i-1][j], cost[i][j-1])
			}
		}
	}
	return cost[len(a)][len(b)]
}
