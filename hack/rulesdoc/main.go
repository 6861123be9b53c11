// Command rulesdoc prints docs/rules.md.
package main

import (
	"fmt"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

const introduction = `<!-- Generated from internal/admission/rule by "make generate". Do not edit. -->

# Rules

A rule excludes where a gateway that reads only headers cannot protect itself, and warns where it can.
[spec.rules](resource.md#policy) changes the action of any rule that is not locked.
With spec.guard, three rules leave a tool [guarded](guard.md#guarded-tools) by default, and do not exclude it.

- **static** rules read a tool's definition. They also run on a saved list.
- **probed** rules come from [the probe](probe.md).
- **backend** rules are about the server. Set to Exclude, one withholds all of its tools.
- **policy** rules follow from the MCPBackend. They are no fault of the tool.

"mcpadmit rules" prints them as a table.
`

func main() {
	fmt.Print(introduction)
	markdown := strings.NewReplacer("*", `\*`, "$", `\$`)
	for _, r := range rule.All {
		fmt.Printf("\n## %s\n\n*%s; %s.* %s\n\n**Fix:** %s\n",
			r.Name, r.Kind, r.Standing(), r.Explanation, markdown.Replace(r.Fix))
	}
}
