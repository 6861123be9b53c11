package cli

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
)

// unserved returns the approved digests that nothing serves. chosen are the approvals that are being added.
// A tool that still awaits approval keeps all of its own, since its pin or a rollback needs them.
func unserved(source toolSource, approved map[string][]string, chosen []approval) (unused []approval, err error) {
	tools := source.reviewable()
	if len(tools) == 0 {
		return nil, errors.New("no tool is listed, so --prune would withdraw every approval; use revoke for that")
	}
	if d, isDeployed := source.(*deployed); isDeployed {
		if err := d.refuseToPrune(); err != nil {
			return nil, err
		}
	}
	isChosen, listed := map[approval]bool{}, byName(tools)
	for _, a := range chosen {
		isChosen[a] = true
	}
	for _, name := range slices.Sorted(maps.Keys(approved)) {
		serves := func(digest string) bool {
			return slices.ContainsFunc(listed[name],
				func(tool *policy.Tool) bool { return covers(source, digest, tool) })
		}
		isSettled := len(listed[name]) == 0 && source.covers(name) || slices.ContainsFunc(approved[name], serves) ||
			slices.ContainsFunc(listed[name], func(tool *policy.Tool) bool {
				digest, _ := approvalOf(source, tool)
				return isChosen[approval{name, digest}] || isChosen[approval{name, tool.Digest}]
			})
		for _, digest := range approved[name] {
			if a := (approval{name, digest}); isSettled && !serves(digest) && !isChosen[a] {
				unused = append(unused, a)
			}
		}
	}
	return unused, nil
}

// covers reports whether a digest approves a listed tool, in its own order or in any.
func covers(source toolSource, digest string, tool *policy.Tool) bool {
	return digest == tool.Digest || digest == rule.SortedDigest(source.definition(tool.Name, tool.Digest))
}

// refuseToPrune returns an error unless the catalog shows all that every replica serves.
func (d *deployed) refuseToPrune() error {
	status := &d.backend.Status
	switch {
	case d.backend.Spec.Suspend, !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReachable):
		return errors.New("the server is not being listed, so what it serves is not known; nothing was changed")
	case status.Replicas != nil && (status.Replicas.Lists > 1 || status.Replicas.Gated > 0 || len(status.Replicas.Revisions) > 1):
		return errors.New("the replicas differ, or a pod is held back; use --prune when the rollout has ended")
	case d.catalog.Size == store.WithoutExclusions:
		return errors.New("the catalog had no room for the excluded tools; use --prune with -f and --from")
	}
	return nil
}
