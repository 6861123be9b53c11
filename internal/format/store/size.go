package store

import (
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// Fits reports whether Encode will find a form for a verdict. It encodes only one that may be too large.
func Fits(backend catalog.Backend, v policy.Verdict, memory evidence.Memory) bool {
	if sizeAtMost(v, memory) <= MaxBytes {
		return true
	}
	v.Authenticated = true // which may be decided later
	c, _ := Encode(backend, v, memory, NoDefinitions)
	return c != nil
}

// sizeAtMost bounds the size of the smallest form, which has neither definitions nor excluded tools.
func sizeAtMost(v policy.Verdict, memory evidence.Memory) int {
	// JSON spends at most six bytes on a byte of text. The keys of an entry, and its digest, take less than entry.
	const escaped, entry = 6, 256
	findings := func(all []rule.Finding) (size int) {
		for _, f := range all {
			size += entry + escaped*(len(f.Rule)+len(f.Pointer)+len(f.Problem)+len(f.Advice)+len(f.Policy))
		}
		return size
	}
	size := 16*entry + len(marshal(memory)) + len(marshal(v.Calls)) + findings(v.Findings)
	admitted := slices.DeleteFunc(
		slices.Clone(v.OnlyTools().Tools),
		func(tool policy.Tool) bool { return !tool.Admitted },
	)
	for _, tools := range [][]policy.Tool{admitted, v.Hidden} {
		for _, tool := range tools {
			size += 2*(entry+escaped*len(tool.Name)) + findings(tool.Findings)
			if tool.Pin != nil {
				size += 2 * entry
			}
			for _, header := range tool.Headers {
				size += entry + escaped*(len(header.Name)+len(strings.Join(header.Path, ",")))
			}
		}
	}
	return size
}
