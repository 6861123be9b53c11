package policy

import (
	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/glob"
)

// firstMatch matches content by its whole name, such as prompt/review.
func firstMatch(patterns []v1alpha1.Pattern, name string) v1alpha1.Pattern {
	for _, pattern := range patterns {
		if glob.Match(string(pattern), rule.PublicName(name)) {
			return pattern
		}
	}
	return ""
}
