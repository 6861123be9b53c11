package publish

import (
	"context"
	"fmt"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
)

// Step takes a backend's state a step further, with the archive that this publisher keeps for it.
// With an error, a ConfigMap could not be read back. The state is then unchanged, and the outcomes still count.
func (p *Publisher) Step(
	ctx context.Context, object *v1alpha1.MCPBackend, s *backend.State, in backend.Input,
) (backend.Output, error) {
	archive := p.open(ctx, object)
	in.Archive = archive
	next, output := backend.Step(*s, in)
	if archive.err != nil {
		return backend.Output{}, fmt.Errorf("reading back a ConfigMap: %w", archive.err)
	}
	*s = next
	archive.keep(s, in.Outcomes)
	return output, nil
}
