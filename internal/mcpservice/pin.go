package mcpservice

import "maps"

// RolloutPin is the label by which Argo Rollouts pins a Service to one revision.
// It moves the pin once the next revision's pods are available.
const RolloutPin = "rollouts-pod-template-hash"

// IsPinned is false if the pin is all that a selector has, since the rest would then select every pod.
func IsPinned(selector map[string]string) bool {
	return selector[RolloutPin] != "" && len(selector) > 1
}

// Unpinned returns the selector of all revisions.
func Unpinned(selector map[string]string) map[string]string {
	if IsPinned(selector) {
		selector = maps.Clone(selector)
		delete(selector, RolloutPin)
	}
	return selector
}
