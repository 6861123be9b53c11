package check

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
)

func TestRealCatalogsLoseNoTool(t *testing.T) {
	dir := os.Getenv("MCPADMIT_REAL_CATALOGS")
	if dir == "" {
		t.Skip("MCPADMIT_REAL_CATALOGS names no folder of real tools/list results")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(files) == 0 {
		t.Fatalf("%s has no JSON file", dir)
	}
	spec := &v1alpha1.MCPBackendSpec{}
	spec.Default()
	for _, name := range files {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		listed, err := mcpclient.ReadSaved(bytes.NewReader(content))
		if err != nil || len(listed.Tools) == 0 {
			t.Fatalf("%s has no tools: %v", name, err)
		}
		for _, tool := range Static(Input{Spec: spec}, listed).Verdict.Tools {
			isViewTool := filepath.Base(name) == "github-live.json" && tool.Name == "ui_get"
			if !tool.Admitted || tool.Has(rule.AppOnlyToolRequiresHeaders) != isViewTool ||
				tool.Has(rule.DispatcherTool) {
				t.Errorf("%s, %s: %v", name, tool.Name, tool.Findings)
			}
		}
	}
}
