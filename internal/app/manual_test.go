package app

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nextid-project/nextid/internal/command"
	"github.com/nextid-project/nextid/internal/testkit"
	"github.com/nextid-project/nextid/internal/web/api"
)

const manualHeader = `# Commands

<!-- Made from the commands' specs by "go generate ./...". Edit those, not this page. -->

Names and options work in any letter case, over RESP2, RESP3 and inline. In RESP2 a map is a flat array.
Maps may gain fields. [The runbook](runbook.md#error-codes) lists the error codes.
`

//go:generate env UPDATE=1 go test -run TestManual -count 1 .

func TestManual(t *testing.T) {
	a, _ := startApp(t, testkit.NewDisk())
	var page, forPeers strings.Builder
	page.WriteString(manualHeader)
	registry := a.server.Commands()
	for _, family := range registry.Families() {
		var forUsers strings.Builder
		for _, spec := range family.Specs {
			section := &forUsers
			if spec.Access.IsForPeers() {
				section = &forPeers
			}
			describe(t, section, registry.Named(spec.Name))
		}
		if forUsers.Len() > 0 {
			paragraphs(&page, "## "+family.Title, family.Intro, forUsers.String())
		}
	}
	paragraphs(&page, "## Between servers", "Only the servers of a cluster may send these.", forPeers.String())
	testkit.Generated(t, "docs/commands.md", page.String())
	testkit.Generated(t, "docs/openapi.json", string(api.OpenAPI(registry)))
}

func describe(t *testing.T, page io.Writer, cmd *command.Command) {
	if !strings.HasSuffix(cmd.Summary, ".") {
		t.Errorf("%s needs a sentence as its summary", cmd.FullName)
	}
	if cmd.Run != nil {
		paragraphs(page, "#### `"+cmd.Usage()+"`", cmd.Summary+" "+cmd.Details)
	}
	for _, child := range cmd.Children {
		describe(t, page, child)
	}
}

func paragraphs(page io.Writer, texts ...string) {
	for _, text := range texts {
		if text := strings.TrimSpace(text); text != "" {
			fmt.Fprintf(page, "\n%s\n", text)
		}
	}
}
