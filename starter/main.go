// Starter is the operator's command line. It sets Daybook up, adds statements to the pool, runs days, and shows and
// corrects the results. docs/commands.md describes the commands.
package main

import "github.com/daybook/daybook/internal/cli"

func main() { cli.Main() }
