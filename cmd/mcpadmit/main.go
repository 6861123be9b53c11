// Command mcpadmit checks MCP servers. Installed as kubectl-mcpadmit, it is a kubectl plugin.
package main

import (
	"os"

	"github.com/mcpadmit/mcpadmit/internal/cli"
)

func main() { os.Exit(cli.Main()) }
