// Package argocd tests the health check in config/argocd.
package argocd

import (
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	api "github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestHealth(t *testing.T) {
	const yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
	condition := func(kind string, status metav1.ConditionStatus, reason string) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: "about " + kind}
	}
	failingFor := func(duration time.Duration) metav1.Condition {
		ready := condition(api.ConditionReady, no, "Timeout")
		ready.LastTransitionTime = metav1.NewTime(time.Now().Add(-duration))
		return ready
	}
	retrying := condition(api.ConditionReconciling, yes, api.ReasonRetrying)
	published := condition(api.ConditionReady, yes, api.ReasonPublished)
	conflict := condition(api.ConditionExported, no, api.ReasonExportConflict)
	type conditions = []metav1.Condition

	for name, c := range map[string]struct {
		observed        int64
		conditions      conditions
		status, message string
	}{
		"no status":            {0, nil, "Progressing", "Waiting"},
		"the default status":   {-1, nil, "Progressing", "Waiting"},
		"no conditions":        {2, nil, "Progressing", "Waiting"},
		"ready before an edit": {1, conditions{published}, "Progressing", "Waiting"},
		"failing before a fix": {1, conditions{condition(api.ConditionReady, no, "Timeout")}, "Progressing", "Waiting"},
		"pending": {
			2, conditions{condition(api.ConditionReady, unknown, api.ReasonPending)}, "Progressing", "Pending",
		},
		"checking": {
			2, conditions{conflict, condition(api.ConditionReady, unknown, api.ReasonChecking)},
			"Progressing", "Checking",
		},
		"probing": {
			2, conditions{condition(api.ConditionReady, unknown, api.ReasonProbing)}, "Progressing", "Probing",
		},
		"suspended": {
			2, conditions{conflict, condition(api.ConditionReady, yes, api.ReasonSuspended)}, "Healthy",
			"Suspended: about Ready",
		},
		"starting":      {2, conditions{failingFor(time.Minute), retrying}, "Progressing", "Timeout: about Ready"},
		"down for long": {2, conditions{failingFor(11 * time.Minute), retrying}, "Degraded", "Timeout: about Ready"},
		"not retried":   {2, conditions{failingFor(time.Minute)}, "Degraded", "Timeout: about Ready"},
		"nothing admitted": {
			2, conditions{condition(api.ConditionReady, no, api.ReasonNoToolsAdmitted)}, "Degraded", "NoToolsAdmitted",
		},
		"export failing": {2, conditions{published, conflict}, "Degraded", "ExportConflict: about Exported"},
		"export settling": {
			2, conditions{published, condition(api.ConditionExported, unknown, api.ReasonSettling)},
			"Healthy", "about Ready",
		},
		"a routine round": {
			2, conditions{published, condition(api.ConditionReconciling, yes, api.ReasonProbing)},
			"Healthy", "about Ready",
		},
		"a tool excluded": {
			2, conditions{published, condition(api.ConditionToolsValid, no, "InvalidSchema")}, "Healthy", "about Ready",
		},
		"ready": {2, conditions{published}, "Healthy", "CatalogPublished: about Ready"},
	} {
		t.Run(name, func(t *testing.T) {
			object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&api.MCPBackend{
				ObjectMeta: metav1.ObjectMeta{Generation: 2},
				Status:     api.MCPBackendStatus{ObservedGeneration: c.observed, Conditions: c.conditions},
			})
			if err != nil {
				t.Fatal(err)
			}
			if c.observed == 0 {
				delete(object, "status")
			}
			if status, message := health(t, object); status != c.status || !strings.Contains(message, c.message) {
				t.Errorf("got %s (%s), want %s (%s)", status, message, c.status, c.message)
			}
		})
	}
}

// health runs the script with the libraries that Argo CD opens by default. Its os has only time and date.
func health(t *testing.T, object map[string]any) (status, message string) {
	t.Helper()
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenPackage, lua.OpenBase, lua.OpenTable, lua.OpenOs} {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}
	state.SetGlobal("obj", toLua(state, object))
	if err := state.DoFile("../../config/argocd/health.lua"); err != nil {
		t.Fatal(err)
	}
	result := state.Get(-1).(*lua.LTable)
	return result.RawGetString("status").String(), result.RawGetString("message").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}
