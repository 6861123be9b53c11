package change

import (
	"slices"
)

// comparison holds what is known of two tools' schemas, and what work is left to spend on them.
type comparison struct {
	// budget counts small steps. Combinators can make the work grow exponentially, and then it runs out.
	budget int
	// reserve is for the arguments that are left once that has happened.
	reserve int

	shapes   map[string]shapes
	tags     map[uintptr]map[string]string
	lists    map[listKey]*valueList
	patterns map[string]pattern
	sameness map[[2]uintptr]bool

	results map[[2]string]*result
	// trail holds the keys of results, in the order in which they were begun.
	trail [][2]string
}

// A step takes well under a microsecond, and keeps a few bytes.
const stepsPerByte, maxSteps = 16, 2 << 20

func newComparison(size int) *comparison {
	budget := min(4096+stepsPerByte*size, maxSteps)
	return &comparison{
		budget: budget, reserve: budget,
		tags:   map[uintptr]map[string]string{},
		shapes: map[string]shapes{}, lists: map[listKey]*valueList{}, patterns: map[string]pattern{},
		sameness: map[[2]uintptr]bool{}, results: map[[2]string]*result{},
	}
}

// spend reports whether the budget has covered some steps.
func (c *comparison) spend(steps int) bool {
	c.budget -= steps
	return c.budget >= 0
}

// allowance is enough to compare an ordinary argument.
const allowance = 256

// withAllowance draws on the reserve if need be, so that a costly argument does not hide a change of another.
func (c *comparison) withAllowance(compare func() []Change) []Change {
	if c.budget >= allowance || c.reserve < allowance {
		return compare()
	}
	left := c.budget
	c.budget, c.reserve = allowance, c.reserve-allowance
	findings := compare()
	c.budget, c.reserve = left, c.reserve+c.budget // one step may cost more than was left
	return findings
}

// result is that of comparing two nodes. A reference may lead back to them, and then assumes that nothing is found.
type result struct {
	findings           []Change
	isOpen, wasAssumed bool
}

// once compares each pair only once, and ends cycles.
func (c *comparison) once(key [2]string, compare func() []Change) []Change {
	if known := c.results[key]; known != nil {
		known.wasAssumed = known.wasAssumed || known.isOpen
		return known.findings
	}
	r := &result{isOpen: true}
	c.results[key] = r
	c.trail = append(c.trail, key)
	start := len(c.trail)
	r.findings = c.distinct(compare())
	r.isOpen = false
	if r.wasAssumed && len(r.findings) > 0 {
		for _, later := range c.trail[start:] {
			if len(c.results[later].findings) == 0 {
				delete(c.results, later)
			}
		}
		c.trail = slices.DeleteFunc(c.trail, func(key [2]string) bool { return c.results[key] == nil })
		c.spend(len(c.trail))
	}
	return r.findings
}

// maxFindings bounds those of one schema. Each edit is reported all the same.
const maxFindings = 200

// distinct prefers what is certain, and what ends a pin.
func (c *comparison) distinct(findings []Change) (kept []Change) {
	c.spend(len(findings))
	slices.SortStableFunc(findings, func(a, b Change) int { return weight(b) - weight(a) })
	seen := map[[2]string]bool{}
	for _, finding := range findings {
		key := [2]string{finding.Pointer, finding.Message}
		if !seen[key] && len(kept) < maxFindings {
			seen[key] = true
			kept = append(kept, finding)
		}
	}
	return kept
}

func weight(finding Change) int {
	weight := 1
	if finding.Class == Breaking {
		weight++
	}
	if finding.EndsPin {
		weight += 2
	}
	return weight
}

// doubted returns the findings as Unknown, since the old schema may have refused the same calls.
// An argument that is gone stays so.
func doubted(findings []Change) []Change {
	findings = slices.Clone(findings)
	for i := range findings {
		if findings[i].Class == Breaking && !findings[i].isLoss {
			findings[i].Class, findings[i].isDoubted = Unknown, true
		}
	}
	return findings
}

func lost(at string) Change {
	loss := found(Breaking, at, "%s is gone.", subject(at))
	loss.isLoss = true
	return loss
}

func tooComplex(at string) []Change {
	finding := found(Unknown, at, "%s has a schema that cannot be compared.", subject(at))
	finding.isTooComplex = true
	return []Change{finding}
}
