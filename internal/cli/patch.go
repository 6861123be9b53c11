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

// addDigests adds to the newest lists, so that it undoes nobody else's approval.
func (c *cluster) addDigests(ctx context.Context, shown *v1alpha1.MCPBackend, approvals []approval) error {
	approver, err := c.userName(ctx)
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		backend, err := get[v1alpha1.MCPBackend](ctx, c.backends, shown.Name)
		if err != nil {
			return err
		}
		if backend.UID != shown.UID {
			return errors.New("the backend was replaced meanwhile; nothing was approved")
		}
		var patch struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Approval v1alpha1.Approval `json:"approval"`
			} `json:"spec"`
		}
		lists := map[string]v1alpha1.DigestList{}
		for _, a := range approvals {
			if lists[a.tool] == nil {
				lists[a.tool] = backend.Spec.Approval.Digests[a.tool]
			}
			if !slices.Contains(lists[a.tool], v1alpha1.Digest(a.digest)) {
				if err := manifest.CheckRoom(a.tool, len(lists[a.tool])); err != nil {
					return err
				}
				lists[a.tool] = append(lists[a.tool], v1alpha1.Digest(a.digest))
			}
		}
		patch.Metadata.ResourceVersion, patch.Spec.Approval.Digests = backend.ResourceVersion, lists
		patch.Metadata.Annotations = map[string]string{v1alpha1.ApprovedByAnnotation: approver}
		body, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		_, err = c.backends.Patch(ctx, backend.Name, types.MergePatchType, body,
			metav1.PatchOptions{FieldManager: "mcpadmit-approve"})
		return err
	})
}
