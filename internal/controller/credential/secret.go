package credential

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get

// secret returns a Secret if it allows all the origins. Whoever may write an MCPBackend
// need not be allowed to read Secrets, so a missing one and a refused one look the same.
func (l *Loader) secret(ctx context.Context, name v1alpha1.ObjectName, toward ...*url.URL) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := l.Reader.Get(ctx, client.ObjectKey{Namespace: l.Namespace, Name: string(name)}, secret); err != nil &&
		!apierrors.IsNotFound(err) {
		return nil, l.lookupFailed("Secret", name, err)
	}
	allowed := allowedOrigins(secret.Annotations[v1alpha1.AllowedOriginsAnnotation])
	var needed []string
	for _, target := range toward {
		needed = append(needed, egress.Origin(target))
	}
	if slices.ContainsFunc(needed, func(origin string) bool { return !slices.Contains(allowed, origin) }) {
		return nil, failure.New(failure.SecretRefused,
			"Secret %s does not exist, or does not allow this use. Once it exists, its owner can allow it with: %s",
			name, annotateCommand(l.Namespace, string(name), slices.Compact(needed)))
	}
	l.versions = append(l.versions, string(secret.UID)+"/"+secret.ResourceVersion)
	return secret, nil
}

func allowedOrigins(annotation string) []string {
	var origins []string
	for entry := range strings.SplitSeq(annotation, ",") {
		if target, err := egress.ParseURL(strings.TrimSpace(entry)); err == nil {
			origins = append(origins, egress.Origin(target))
		}
	}
	return origins
}

// annotateCommand keeps the origins that other backends rely on, without showing them.
func annotateCommand(namespace, name string, origins []string) string {
	value := strings.Join(origins, ",")
	if strings.ContainsFunc(value, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789:/.,-_", r)
	}) {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	const key = v1alpha1.AllowedOriginsAnnotation
	return fmt.Sprintf(`kubectl annotate secret %[1]s -n %[2]s --overwrite %[3]s=%[4]s,`+
		`"$(kubectl get secret %[1]s -n %[2]s -o jsonpath='{.metadata.annotations.%[5]s}')"`,
		name, namespace, key, value, strings.ReplaceAll(key, ".", `\.`))
}

// value returns a key of a Secret, without the newline that echo and editors leave.
func (l *Loader) value(ctx context.Context, ref v1alpha1.KeyRef, toward ...*url.URL) (string, error) {
	secret, err := l.secret(ctx, ref.Name, toward...)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(strings.TrimPrefix(string(secret.Data[ref.Key]), "\uFEFF"))
	if value == "" {
		return "", failure.New(failure.InvalidCredential,
			"Secret %s has no value under the key %s. Add it, or correct the key.", ref.Name, ref.Key)
	}
	return value, nil
}

func (l *Loader) lookupFailed(kind string, name v1alpha1.ObjectName, err error) error {
	return failure.New(failure.LookupFailed,
		"Could not read %s %s: %v. Check the manager's RBAC and the API server.", kind, name, err)
}
