//go:build dist

package dist

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/cluster"
)

func verify(t *testing.T, r release) {
	t.Run("checksums", func(t *testing.T) {
		files, err := os.ReadDir(r.dir)
		check(t, err)
		verified := run(t, r.dir, "sha256sum", "--check", "--strict", "checksums.txt")
		for _, file := range files {
			if name := file.Name(); name != "checksums.txt" {
				contains(t, verified, name+": OK")
				if name != "install.yaml" {
					contains(t, name, r.version)
				}
			}
		}
	})
	for _, platform := range r.platforms {
		t.Run("archives for "+platform, func(t *testing.T) { verifyArchives(t, r, platform) })
	}

	t.Run("CLI", func(t *testing.T) {
		cli := filepath.Join(unpack(t, r.file("mcpadmit", host, ".tar.gz")), "mcpadmit")
		contains(t, run(t, r.dir, cli, "version"), " "+r.version+"\n")
		checksAServer(t, cli)
	})
	t.Run("chart, manager and plugin", func(t *testing.T) {
		manager := filepath.Join(unpack(t, r.file("mcpadmit-manager", host, ".tar.gz")), "manager")
		contains(t, run(t, r.dir, manager, "--version"), " "+r.version+"\n")
		c := startCluster(t)
		installed, err := c.Install(r.chart("mcpadmit"), "mcpadmit", "mcpadmit-system")
		check(t, err)
		listed, err := c.Helm("list", "--all-namespaces", "--output=json")
		check(t, err)
		contains(t, listed, `"chart":"mcpadmit-`+r.version+`"`, `"app_version":"`+r.version+`"`)
		deploysTheImage(t, c, r)
		publishesACatalog(t, c, installed, manager)

		plugin := unpack(t, r.file("mcpadmit", host, ".tar.gz"))
		kubectl := []string{"PATH=" + plugin, "KUBECONFIG=" + c.Kubeconfig, "HOME=" + t.TempDir(), c.KubectlPath()}
		contains(t, run(t, plugin, "env", append(kubectl, "mcpadmit", "why", "orders")...), "move_stock",
			"InvalidHeaderName")
		contains(t, run(t, plugin, "env", append(kubectl, "__complete", "mcpadmit", "app")...), "approve")
	})
	t.Run("install.yaml, the guard's chart and the image's programs", func(t *testing.T) {
		root := verifyImage(t, r, host)
		manager := filepath.Join(root, "manager")
		contains(t, run(t, r.dir, manager, "--version"), " "+r.version+"\n")
		c := startCluster(t)
		output, err := c.Kubectl("apply", "--warnings-as-errors", "--filename="+filepath.Join(r.dir, "install.yaml"))
		check(t, err)
		contains(t, output, "deployment.apps/mcpadmit created")
		installed, err := c.Release("mcpadmit", "mcpadmit-system")
		check(t, err)
		deploysTheImage(t, c, r)
		server := publishesACatalog(t, c, installed, manager)
		guardsAServer(t, c, r, root, server)
	})
}

func verifyArchives(t *testing.T, r release, platform string) {
	format, suffix := ".tar.gz", ""
	if strings.HasPrefix(platform, "windows/") {
		format, suffix = ".zip", ".exe"
	}
	cli := unpack(t, r.file("mcpadmit", platform, format))
	contains(t, string(read(t, cli, "LICENSE")), "Apache License")
	for _, name := range []string{"mcpadmit", "kubectl-mcpadmit", "kubectl_complete-mcpadmit"} {
		builtFor(t, filepath.Join(cli, name+suffix), platform)
	}
	if strings.HasPrefix(platform, "linux/") {
		for _, program := range imagePrograms {
			dir := unpack(t, r.file("mcpadmit-"+program, platform, ".tar.gz"))
			contains(t, string(read(t, dir, "LICENSE")), "Apache License")
			builtFor(t, filepath.Join(dir, program), platform)
		}
		verifyImage(t, r, platform)
	}
}

func builtFor(t *testing.T, program, platform string) {
	t.Helper()
	info, err := buildinfo.ReadFile(program)
	check(t, err)
	system, arch, _ := strings.Cut(platform, "/")
	for key, value := range map[string]string{"GOOS": system, "GOARCH": arch, "CGO_ENABLED": "0", "-trimpath": "true"} {
		if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
			t.Errorf("%s was not built with %s=%s: %v", filepath.Base(program), key, value, info.Settings)
		}
	}
}

func deploysTheImage(t *testing.T, c *cluster.Cluster, r release) {
	t.Helper()
	image, err := c.Kubectl("get", "deployment/mcpadmit", "--namespace=mcpadmit-system",
		"--output=jsonpath={.spec.template.spec.containers[0].image}")
	check(t, err)
	if want := r.image + ":" + r.version; image != want {
		t.Errorf("the Deployment runs %s, want %s", image, want)
	}
}
