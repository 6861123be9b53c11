// Package backend holds the state of one backend, and takes it a step further. It does no I/O, and time is an argument.
package backend

import (
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// State is all that the operator knows of one backend. It runs ahead of the cluster: what differs is written afterwards.
// A copy is a snapshot, since nothing that it refers to is changed in place.
type State struct {
	Wanted Wanted
	Report Report
	News   News
	// Asked is when the current request was first seen.
	Asked time.Time

	id catalog.Backend
	// request is the current one, and the catalog has been held to its policy.
	request policy.Request
	// ledger is the one that is stored: that of the oldest cohort that counts, with the signs of all.
	ledger   evidence.Ledger
	cohorts  map[string]cohort
	absences absences
	// dropped holds the excluded tools that some pod has stopped listing, with the time at which that is believed.
	dropped    map[string]time.Time
	recovery   recovery
	governance governance

	// hasService holds if the URL names a Service whose pods can be known.
	hasService       bool
	unknownEndpoints int
	pods             []replica
	url              replica
	balancer         balancer

	progress
	// kept holds, for each list, the definitions that the catalog lacks and may come to need.
	kept map[contentHash]store.KeptDefinitions
	// atStart is set only during a step.
	atStart unpackedCatalog
}

// progress is how far the checks of the backend as a whole have come.
type progress struct {
	// served and priority are those of the last listing that ended. After a restart, served is what the status had served.
	served   policy.Request
	priority Priority
	// hasRun is false until one has ended in this process.
	hasRun bool

	lastListed time.Time
	// outageSince is set once failures have been reported.
	outageSince time.Time
	// paused holds after an outage, a suspension or a restart, until the next good listing.
	paused bool

	// heldSince is set while the verdict waits for other pods' listings, or for the first slice of probes.
	heldSince time.Time
	// needsDefinitions holds if it waits for definitions that were not kept.
	needsDefinitions bool
	// secondLookAt is when to list again, if pods of one revision still differ by then.
	secondLookAt time.Time
	// concludedOn names the revisions on which the last verdict rested.
	concludedOn string
}

// Wanted is what should be in the backend's ConfigMaps, and on its pods.
type Wanted struct {
	// Catalog is nil until there is something to publish.
	Catalog *store.Catalog
	// Unconfirmed is true for a catalog whose digest the status lacks, as after a restore from backup. It can only lose tools.
	Unconfirmed bool
	// Enforced holds under an enforced MCPPolicy. A foreign catalog under this one's name is then not tolerated.
	Enforced bool
	// Review is nil while there is nothing to review.
	Review *store.CompressedPayload
	// Gates are those that have been decided. Write them only after the catalog.
	Gates []Gate

	record review.Record
	// waiting names the new tools that only some replicas list, and settled those that did until a moment ago.
	waiting, settled map[string]bool
	settledAt        time.Time
	// expired holds from staleAfter or maxCatalogAge to the next good check.
	expired bool
}

// Report is the source of the status. It changes when a check ends, and not while one is under way.
type Report struct {
	// Request is that of the last check that ended in this process, and Failure is how it failed, if it did.
	Request policy.Request
	Failure *failure.Error
	// Probing holds while a round is under way. Settled is the last policy under which one got as far as it could.
	Probing bool
	Settled policy.Revision

	Server           wire.Server
	ReferenceFailure *failure.Error
	Probe            v1alpha1.ProbeStatus
	Renewal          evidence.Renewal

	// Policies follows the catalog, and not the checks.
	Policies []v1alpha1.AppliedPolicy

	Agreement Agreement
	// Replicas and GatedTools are known if HasReplicas. Replicas is nil for a URL that shows no replicas.
	HasReplicas bool
	Replicas    *v1alpha1.ReplicasStatus
	GatedTools  []GatedTool

	FirstSuccess, LastSuccess, LastProbe time.Time
	HandledRequestedAt                   string
	RecentChanges                        []v1alpha1.ToolChange
}

// News is what has happened and has no Event yet. The caller clears it once the Events are recorded.
type News struct {
	Changes []v1alpha1.ToolChange
	// Recovery is set if the catalog was not found as the operator had left it.
	Recovery Recovery
}

// Recovery is what became of such a catalog.
type Recovery int

// The recoveries.
const (
	Adopted Recovery = iota + 1
	Emptied
	// Distrusted is a catalog that would have been adopted, but for an enforced MCPPolicy.
	Distrusted
)

// Outcome is how a listing, or a slice of probes, ended.
type Outcome struct {
	Request  policy.Request
	Priority Priority
	Target   Target
	// Cohort is that of the probes.
	Cohort string

	// One of these is set.
	Listing *check.Listing
	Failure *failure.Error
	Probes  *evidence.Batch

	// Definitions are those of Listing. Step keeps no reference to them.
	Definitions store.Definitions
	// Evaluations are those of the validations on Listing.
	Evaluations policy.Evaluations
	// Interrupted holds for a slice of probes that had to make way for a listing.
	Interrupted bool
	// Announced holds for a listing that the server has asked for.
	Announced bool
}
