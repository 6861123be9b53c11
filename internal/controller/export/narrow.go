package export

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/controller/backend"
	"github.com/mcpadmit/mcpadmit/internal/format/gateway"
)

const frozen = "The object is frozen, so excluded tools may stay allowed. "

// withoutGrant handles an entry that no grant allows. An object that the backend exported earlier still loses tools.
// The result tells nothing of any other object, since the backend's author may have no right to see it.
func (e *Exporter) withoutGrant(
	ctx context.Context, object *v1alpha1.MCPBackend, ref gateway.Ref, allowed backend.Allowance,
	refusal string, wasExported bool,
) (r result, isOwn bool) {
	refuses := allowed.Refuses
	if allowed.Confirmed {
		refuses = func(name string) bool { return !slices.Contains(allowed.Names, name) }
	}
	isOwn, err := e.narrow(ctx, object, ref, refuses)
	switch {
	case err == nil && isOwn:
		return result{v1alpha1.ReasonExportNotAllowed, "The object stays, and can only lose tools. " + refusal}, true
	case err == nil, isConflict(err), isCRDMissing(err), !isOwn && !wasExported:
		return result{v1alpha1.ReasonExportNotAllowed, refusal}, false
	}
	switch {
	case apierrors.IsForbidden(err):
		r.message = frozen + "The manager may not write it any more. " + refusal
	case errors.Is(err, gateway.ErrNoList):
		r.message = frozen + "Someone has replaced its list of tools. " + refusal
	default:
		r.message = frozen + refusal + " The API server said: " + err.Error()
	}
	r.reason = v1alpha1.ReasonExportFrozen
	return r, isOwn
}

// narrow takes names from an object that is the backend's own. It never creates one. It changes nothing else,
// because the entry could by now point the object at another team's tools.
func (e *Exporter) narrow(
	ctx context.Context, object *v1alpha1.MCPBackend, ref gateway.Ref, refuses func(name string) bool,
) (isOwn bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := e.read(ctx, object, ref)
		isOwn = stored != nil
		if !isOwn {
			return err
		}
		narrowed, err := ref.Gateway().Narrow(object, stored, refuses)
		if err != nil || equality.Semantic.DeepEqual(narrowed.Object, stored.Object) {
			return err
		}
		return e.Writer.Update(ctx, narrowed)
	})
	if err != nil || !isOwn {
		return isOwn, err
	}
	return true, e.Watches.Start(ref.Gateway())
}
