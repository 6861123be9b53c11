package export

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

func TestParseGrantRefusesTypos(t *testing.T) {
	for _, text := range []string{
		"", "shop", "=gw", "shop=", "shop=*", "shop=*:prefixed", "shop=:prefixed", "shop=gw:prefix", "shop=gw:",
		"shop:prefixed=gw", "shop=gw=x", "shop-*=gw",
	} {
		if grant, err := ParseGrant(text); err == nil {
			t.Errorf("%q became %+v", text, grant)
		}
	}
}

func TestGrantsConfineNames(t *testing.T) {
	for _, c := range []struct{ grants, from, name, backendName, target, want string }{
		{grants: "shop=gw", from: "shop", name: "any", backendName: "any", target: "any"},
		{grants: "*=gw", from: "shop", name: "shop-eu.a"},
		{grants: "*=gw:prefixed", from: "shop", name: "shop.a"},
		{grants: "*=gw:prefixed", from: "gw", name: "a"},
		{grants: "*=gw:prefixed shop=gw", from: "shop", name: "a"},
		{grants: "*=gw:prefixed shop=gw", from: "jobs", name: "a", want: "Name the object jobs.a."},
		{grants: "*=gw:prefixed shop=other", from: "shop", name: "a", want: `start with "shop."`},
		{grants: "*=gw:prefixed", from: "shop", name: "shop-eu.a", want: `start with "shop."`},
		{grants: "*=gw:prefixed", from: "shop-eu", name: "shop.a", want: `start with "shop-eu."`},
		{grants: "*=gw:prefixed", from: "shop", name: "shop", want: `start with "shop."`},
		{grants: "jobs=gw:prefixed", from: "shop", name: "shop.a", want: "--allow-export shop=gw"},
		{grants: "*=gw:prefixed", from: "shop", name: "shop.a", backendName: "shop.all", target: "orders"},
		{grants: "*=gw:prefixed", from: "shop", name: "shop.a", backendName: "shared", target: "shop.orders"},
		{
			grants: "*=gw:prefixed", from: "shop", name: "shop.a", backendName: "shop-eu.all", target: "orders",
			want: "agentgateway.backendName or",
		},
	} {
		exporter := &Exporter{}
		for text := range strings.FieldsSeq(c.grants) {
			grant, err := ParseGrant(text)
			if err != nil {
				t.Fatal(err)
			}
			exporter.Grants = append(exporter.Grants, grant)
		}
		entry := v1alpha1.Gateway{Name: v1alpha1.ObjectName(c.name), Namespace: "gw"}
		if c.backendName == "" {
			entry.ToolHive = &v1alpha1.ToolHive{}
		} else {
			entry.Agentgateway = &v1alpha1.Agentgateway{
				BackendName: v1alpha1.ObjectName(c.backendName), Target: c.target,
			}
		}
		got := exporter.refusal(&v1alpha1.MCPBackend{ObjectMeta: metav1.ObjectMeta{Namespace: c.from}}, entry)
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
