package clusterpolicy

import (
	"fmt"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestShardsAddUpAndExpire(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var shards []v1alpha1.PolicyShard
	report := func(shard string, backends int32, after time.Duration, want string) {
		t.Helper()
		var sum v1alpha1.PolicyCounts
		sum, shards = sumShards(shards, observation{
			shard: shard, counts: v1alpha1.PolicyCounts{Backends: backends, ExcludedTools: 1}, now: start.Add(after),
		})
		got := fmt.Sprintf("{%d %d}", sum.Backends, sum.ExcludedTools)
		for _, s := range shards {
			got += fmt.Sprint(" ", s.Name, "@", s.RenewTime.Sub(start))
		}
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	report("b", 2, 0, "{2 1} b@0s")
	report("a", 3, 0, "{5 2} a@0s b@0s")
	report("c", 0, 0, "{5 2} a@0s b@0s")
	report("a", 3, time.Minute, "{5 2} a@0s b@0s")
	report("a", 3, time.Hour, "{5 2} a@1h0m0s b@0s")
	report("a", 3, 2*time.Hour, "{3 1} a@2h0m0s")
	report("", 7, 2*time.Hour, "{7 1}")
}
