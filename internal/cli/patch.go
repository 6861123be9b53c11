package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/cli/manifest"
)

// userName returns the caller's name, as the API server and its admission policies see it.
func (c *cluster) userName(ctx context.Context) (string, error) {
	review := &unstructured.Unstructured{}
	review.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"))
	review, err := c.client.Resource(authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews")).
		Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking the API server for your user name, to record who approves: %w", err)
	}
	name, _, err := unstructured.NestedString(review.Object, "status", "userInfo", "username")
	return name, err
}

// editDigests changes the newest lists, so that it undoes nobody else's edit.
func (c *cluster) editDigests(ctx context.Context, shown *v1alpha1.MCPBackend, e edit) error {
	if e.isEmpty() {
		return nil
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Approval v1alpha1.Approval `json:"approval"`
		} `json:"spec"`
	}
	if len(e.added) > 0 {
		approver, err := c.userName(ctx)
		if err != nil {
			return err
		}
		patch.Metadata.Annotations = map[string]string{v1alpha1.ApprovedByAnnotation: approver}
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		backend, err := get[v1alpha1.MCPBackend](ctx, c.backends, shown.Name)
		if err != nil {
			return err
		}
		if backend.UID != shown.UID {
			return errors.New("the backend was replaced meanwhile; nothing was changed")
		}
		patch.Metadata.ResourceVersion = backend.ResourceVersion
		lists, err := e.listsAfter(policy.Approvals(backend.Spec.Approval.Digests, backend.Spec.Approval.Content))
		if err != nil {
			return err
		}
		patch.Spec.Approval.Digests, patch.Spec.Approval.Content = policy.SplitApprovals(lists)
		body, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		// An older CRD would drop the approvals of content in silence.
		_, err = c.backends.Patch(ctx, backend.Name, types.MergePatchType, body,
			metav1.PatchOptions{FieldManager: "mcpadmit-approve", FieldValidation: metav1.FieldValidationStrict})
		return err
	})
}

// listsAfter returns the lists that the edit touches. One that is left empty is nil, which a merge patch deletes.
func (e edit) listsAfter(approved map[string]v1alpha1.DigestList) (map[string]v1alpha1.DigestList, error) {
	lists := map[string]v1alpha1.DigestList{}
	for _, a := range slices.Concat(e.withdrawn, e.added) {
		lists[a.tool] = approved[a.tool]
	}
	for _, a := range e.withdrawn {
		lists[a.tool] = slices.DeleteFunc(lists[a.tool],
			func(digest v1alpha1.Digest) bool { return string(digest) == a.digest })
		if len(lists[a.tool]) == 0 {
			lists[a.tool] = nil
		}
	}
	for _, a := range e.added {
		if slices.Contains(lists[a.tool], v1alpha1.Digest(a.digest)) {
			continue
		}
		if err := manifest.CheckRoom(a.tool, len(lists[a.tool])); err != nil {
			return nil, err
		}
		lists[a.tool] = append(lists[a.tool], v1alpha1.Digest(a.digest))
	}
	return lists, nil
}
