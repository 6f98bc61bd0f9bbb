package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// readOnlyCommands lists the commands that do not modify the database.
var readOnlyCommands = []string{
	"audit", "breaks list", "consumers list", "exceptions list", "exceptions show", "exceptions summary",
	"export", "flags history", "flags status", "restate list", "restate show", "show", "status", "totals", "verify",
}

// describeRequiredRoles returns a message that names the roles in db/roles.sql that may run command.
func describeRequiredRoles(command *cobra.Command) string {
	name := strings.TrimPrefix(command.CommandPath(), "starter ")
	continuity, _ := command.Flags().GetBool("continuity") // it is false for a command that has no such flag
	roles := "daybook_operator"
	switch {
	case name == "setup":
		return `"starter setup" needs the login that owns the schema daybook, or a superuser.`
	case name == "close" || name == "reopen":
		roles = "daybook_controller"
	case name == "import":
		roles = "daybook_feeder or daybook_operator"
	case name == "changes" || name == "consumers add":
		roles = "daybook_consumer or daybook_operator"
	case slices.Contains(readOnlyCommands, name) && !continuity:
		roles = "daybook_auditor, daybook_controller or daybook_operator"
	}
	return fmt.Sprintf(`%q needs a login that has the role %s. Ask the database's owner to grant it, after `+
		`"starter setup --roles".`, command.CommandPath(), roles)
}
