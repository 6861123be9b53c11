package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
)

// identify returns what policies see of a backend. The flag --name supplies what its manifest leaves out.
func identify(backend *v1alpha1.MCPBackend, nameFlag string) expression.Backend {
	namespace, name, isQualified := strings.Cut(nameFlag, "/")
	if !isQualified {
		namespace, name = "", nameFlag
	}
	identity := policy.BackendOf(backend)
	identity.Namespace, identity.Name = cmp.Or(identity.Namespace, namespace), cmp.Or(identity.Name, name)
	return identity
}

// readPolicies compiles the MCPPolicies in the files, and sorts them by name.
func readPolicies(cmd *cobra.Command, files []string, backend expression.Backend) ([]*policy.Cluster, error) {
	var compiled []*policy.Cluster
	for _, file := range files {
		text, err := readText(cmd, file)
		if err != nil {
			return nil, err
		}
		objects, err := manifest.ReadPolicies(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", displayName(file), err)
		}
		for _, object := range objects {
			c := policy.Compile(object)
			if c.Err != nil {
				return nil, fmt.Errorf("%s: MCPPolicy %q does not compile: %w", displayName(file), c.Name, c.Err)
			}
			if slices.ContainsFunc(compiled, func(other *policy.Cluster) bool { return other.Name == c.Name }) {
				return nil, fmt.Errorf("%s: MCPPolicy %q is given twice", displayName(file), c.Name)
			}
			if backend.Namespace == "" && needsNamespace(object) {
				fmt.Fprintf(cmd.ErrOrStderr(),
					"note: MCPPolicy %q depends on the backend's namespace and name; give them with %s\n",
					c.Name, namingFlags(cmd))
			}
			if backend.URL == "" && mentions(object, "backend.url") {
				fmt.Fprintf(cmd.ErrOrStderr(),
					"note: MCPPolicy %q reads backend.url, which is empty here; give the backend's manifest with -f "+
						"to supply the URL\n", c.Name)
			}
			compiled = append(compiled, c)
		}
	}
	slices.SortFunc(compiled, func(a, b *policy.Cluster) int { return strings.Compare(a.Name, b.Name) })
	return compiled, nil
}

func namingFlags(cmd *cobra.Command) string {
	if cmd.Flags().Lookup("name") == nil {
		return "BACKEND -n NAMESPACE -f FILE --from SOURCE"
	}
	return "--name NAMESPACE/NAME"
}

func needsNamespace(object *v1alpha1.MCPPolicy) bool {
	return len(object.Spec.Exceptions) > 0 || mentions(object, "backend.name")
}

func mentions(object *v1alpha1.MCPPolicy, field string) bool {
	return slices.ContainsFunc(object.Spec.Validations, func(v v1alpha1.Validation) bool {
		return strings.Contains(v.Expression, field)
	})
}
