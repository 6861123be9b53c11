package managedguard

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/format/guardobjects"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// +kubebuilder:rbac:roleName=mcpadmit-guards,groups="",resources=services;serviceaccounts,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=mcpadmit-guards,groups=apps,resources=deployments,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=mcpadmit-guards,groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=mcpadmit-guards,groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=mcpadmit-guards,groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;update;delete

// Kinds returns an empty object of each kind that a guard has, in the order in which they are removed.
func Kinds() []client.Object {
	return []client.Object{
		&policyv1.PodDisruptionBudget{}, &corev1.Service{}, &appsv1.Deployment{}, &networkingv1.NetworkPolicy{},
		&rbacv1.RoleBinding{}, &rbacv1.Role{}, &corev1.ServiceAccount{},
	}
}

// ensure writes what differs, and returns the guard's condition. After a name that is another's or a write that
// fails, it creates nothing more. It still updates what is there, or one bad field could keep a guard in audit.
func (k *Keeper) ensure(
	ctx context.Context, owner *v1alpha1.MCPBackend, guard guardobjects.Guard,
) (metav1.Condition, error) {
	var found []client.Object
	for _, wanted := range guard.Objects(k.settings) {
		current, err := k.read(ctx, wanted)
		if err != nil {
			return metav1.Condition{}, err
		}
		if deployment, ok := current.(*appsv1.Deployment); ok && deployment.Spec.Selector != nil {
			guard.Instance = deployment.Spec.Selector.MatchLabels[guardobjects.InstanceLabel]
		}
		found = append(found, current)
	}
	isAnothers := func(object client.Object) bool { return object.GetUID() != "" && !belongsTo(object, owner) }
	taken := slices.IndexFunc(found, isAnothers)

	var ready metav1.Condition
	var failure error
	objects := guard.Objects(k.settings)
	for i, wanted := range objects {
		// The way around the guard is closed only once there is a way through it.
		isTooEarly := wanted.GetName() == guardobjects.ServerPolicyName(owner.Name) &&
			ready.Status != metav1.ConditionTrue
		mayCreate := taken < 0 && failure == nil && !isTooEarly
		if isAnothers(found[i]) || found[i].GetUID() == "" && !mayCreate {
			continue
		}
		if err := k.write(ctx, owner, found[i], wanted); err != nil && failure == nil {
			failure = fmt.Errorf("writing %s: %w", describe(wanted), err)
		}
		if deployment, ok := found[i].(*appsv1.Deployment); ok {
			ready = conditionOf(deployment, guard)
		}
	}
	switch {
	case failure != nil:
		return metav1.Condition{}, failure
	case taken >= 0:
		return conflict(objects[taken]), nil
	}
	return ready, k.prune(ctx, owner, objects)
}

// belongsTo also takes an object that a backup has restored, or that a person has handed over by its label.
func belongsTo(object client.Object, owner *v1alpha1.MCPBackend) bool {
	isOfAGuard := object.GetLabels()[guardobjects.NameLabel] == guardobjects.AppName
	return metav1.IsControlledBy(object, owner) || isOfAGuard && store.BelongsTo(object, owner)
}

// read returns an object without a UID if there is none. The cache lacks those that do not have the operator's label.
func (k *Keeper) read(ctx context.Context, like client.Object) (client.Object, error) {
	key := client.ObjectKeyFromObject(like)
	current, _ := reflect.TypeAssert[client.Object](reflect.New(reflect.TypeOf(like).Elem()))
	err := k.client.Get(ctx, key, current)
	if apierrors.IsNotFound(err) {
		err = k.live.Get(ctx, key, current)
	}
	return current, client.IgnoreNotFound(err)
}

// write makes current what is wanted. It keeps others' labels and annotations.
func (k *Keeper) write(ctx context.Context, owner *v1alpha1.MCPBackend, current, wanted client.Object) error {
	before := current.DeepCopyObject()
	current.SetNamespace(wanted.GetNamespace())
	current.SetName(wanted.GetName())
	current.SetLabels(labels.Merge(current.GetLabels(), wanted.GetLabels()))
	store.SetOwner(current, owner)
	copyContent(current, wanted)
	switch {
	case current.GetUID() == "":
		return k.client.Create(ctx, current)
	case equality.Semantic.DeepEqual(before, current):
		return nil
	}
	return k.client.Update(ctx, current)
}

//nolint:forcetypeassert // both are of one kind
func copyContent(current, wanted client.Object) {
	switch current := current.(type) {
	case *rbacv1.Role:
		current.Rules = wanted.(*rbacv1.Role).Rules
	case *rbacv1.RoleBinding:
		current.RoleRef = wanted.(*rbacv1.RoleBinding).RoleRef
		current.Subjects = wanted.(*rbacv1.RoleBinding).Subjects
	case *networkingv1.NetworkPolicy:
		wanted.(*networkingv1.NetworkPolicy).Spec.DeepCopyInto(&current.Spec)
	case *policyv1.PodDisruptionBudget:
		current.Spec = wanted.(*policyv1.PodDisruptionBudget).Spec
	case *corev1.Service:
		copyService(&current.Spec, wanted.(*corev1.Service).Spec)
	case *appsv1.Deployment:
		copyDeployment(current, wanted.(*appsv1.Deployment).Spec)
	}
}

// copyService keeps what the API server has assigned.
func copyService(current *corev1.ServiceSpec, wanted corev1.ServiceSpec) {
	wanted.ClusterIP, wanted.ClusterIPs = current.ClusterIP, current.ClusterIPs
	wanted.IPFamilies, wanted.IPFamilyPolicy = current.IPFamilies, current.IPFamilyPolicy
	wanted.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyCluster)
	*current = wanted
}

const (
	// writtenAnnotation holds a hash of the spec that the operator wrote, and the generation that this gave.
	// The spec itself cannot be compared, since the API server and webhooks add to it.
	writtenAnnotation = "mcpadmit.dev/written"
	restartAnnotation = "kubectl.kubernetes.io/restartedAt"
)

func copyDeployment(current *appsv1.Deployment, wanted appsv1.DeploymentSpec) {
	encoded, _ := json.Marshal(wanted) // every spec can be
	hash := sha256.Sum256(encoded)
	stamp := func(generation int64) string { return fmt.Sprintf("%x/%d", hash[:8], generation) }
	if current.Annotations[writtenAnnotation] == stamp(current.Generation) {
		return
	}
	restartedAt := current.Spec.Template.Annotations[restartAnnotation]
	wanted.DeepCopyInto(&current.Spec)
	if restartedAt != "" {
		metav1.SetMetaDataAnnotation(&current.Spec.Template.ObjectMeta, restartAnnotation, restartedAt)
	}
	// For a Deployment, a changed annotation is enough to make a new generation.
	metav1.SetMetaDataAnnotation(&current.ObjectMeta, writtenAnnotation, stamp(current.Generation+1))
}

// prune deletes the backend's objects that are not wanted. It opens the way to the server first.
func (k *Keeper) prune(ctx context.Context, owner *v1alpha1.MCPBackend, wanted []guardobjects.Object) error {
	for i, object := range append([]client.Object{&networkingv1.NetworkPolicy{}}, Kinds()...) {
		key := client.ObjectKey{Namespace: owner.Namespace, Name: guardobjects.Name(owner.Name)}
		if i == 0 {
			key.Name = guardobjects.ServerPolicyName(owner.Name)
		}
		isWanted := slices.ContainsFunc(wanted, func(other guardobjects.Object) bool {
			return other.GetName() == key.Name && reflect.TypeOf(other) == reflect.TypeOf(object)
		})
		if isWanted {
			continue
		}
		err := k.client.Get(ctx, key, object)
		if err == nil && metav1.IsControlledBy(object, owner) {
			err = k.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func describe(object client.Object) string {
	return object.GetObjectKind().GroupVersionKind().Kind + " " + object.GetName()
}
