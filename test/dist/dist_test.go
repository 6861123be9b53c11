//go:build dist

// Package dist tries what "make dist" has built, and a fresh clone, outside the checkout.
// Run it with "make verify-dist".
package dist

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const host = runtime.GOOS + "/" + runtime.GOARCH

// release is a folder that "make dist" filled, with the variables that it was given.
type release struct {
	dir, version, image string
	platforms           []string
}

func (r release) file(program, platform, extension string) string {
	return filepath.Join(r.dir, program+"_"+r.version+"_"+strings.ReplaceAll(platform, "/", "_")+extension)
}

func (r release) chart(name string) string { return filepath.Join(r.dir, name+"-"+r.version+".tgz") }

func built(t *testing.T) release {
	t.Helper()
	r := release{
		dir: t.TempDir(), version: os.Getenv("VERSION"), image: os.Getenv("IMAGE"),
		platforms: strings.Fields(os.Getenv("PLATFORMS")),
	}
	if r.version == "" || !strings.Contains(os.Getenv("PLATFORMS"), host) || runtime.GOOS != "linux" {
		t.Fatal(`run "make verify-dist" on Linux, with this host's platform among PLATFORMS`)
	}
	check(t, os.CopyFS(r.dir, os.DirFS("../../dist")))
	return r
}

func TestDist(t *testing.T) { verify(t, built(t)) }

func TestClone(t *testing.T) {
	original, dir := built(t), clone(t)
	// The clone's make borrows helm and kubectl, where it would download a control plane of its own.
	assets, helm, _ := strings.Cut(
		strings.TrimSpace(run(t, "../..", "bash", "-c", "hack/control-plane.sh 2>/dev/null")), "\n")
	tools := t.TempDir()
	for _, program := range []string{
		helm, filepath.Join(assets, "etcd"), filepath.Join(assets, "kube-apiserver"), filepath.Join(assets, "kubectl"),
	} {
		check(t, os.Symlink(program, filepath.Join(tools, filepath.Base(program))))
	}

	t.Run("make build", func(t *testing.T) {
		// These flags share the release's build cache.
		run(t, dir, "env", "GOFLAGS=-trimpath", "CGO_ENABLED=0", "make", "build")
		bin := filepath.Join(dir, "bin")
		checksAServer(t, filepath.Join(bin, "mcpadmit"))
		c := startCluster(t)
		installed, err := c.Install(filepath.Join(dir, "charts", "mcpadmit"), "mcpadmit", "mcpadmit-system")
		check(t, err)
		publishesACatalog(t, c, installed, filepath.Join(bin, "manager"))
	})
	t.Run("make image gives the same bytes", func(t *testing.T) {
		run(t, dir, "make", "image", "VERSION="+original.version, "IMAGE="+original.image)
		again := release{dir: filepath.Join(dir, "dist"), version: original.version}
		if !bytes.Equal(read(t, original.file("mcpadmit-image", host, ".tar")),
			read(t, again.file("mcpadmit-image", host, ".tar"))) {
			t.Error("the clone's image differs")
		}
	})
	t.Run("make dist with another version and image", func(t *testing.T) {
		r := release{
			dir: filepath.Join(dir, "dist"), version: "9.8.7-rc.1", image: "team/operator", platforms: []string{host},
		}
		run(t, dir, "make", "dist", "KUBEBUILDER_ASSETS="+tools, "VERSION="+r.version, "IMAGE="+r.image,
			"PLATFORMS="+host)
		verify(t, r)
	})
}

// clone commits the working tree to a scratch repository and clones that,
// so that uncommitted work is tested and ignored files are not.
func clone(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	check(t, err)
	origin, dir := t.TempDir(), t.TempDir()
	run(t, origin, "git", "init", "--quiet", "--bare")
	git := []string{
		"--git-dir=" + origin, "--work-tree=" + root, "-c", "user.name=test", "-c",
		"user.email=test@example.com", "-c", "commit.gpgsign=false",
	}
	run(t, root, "git", append(git, "add", "--all")...)
	run(t, root, "git", append(git, "commit", "--quiet", "--message=Snapshot")...)
	run(t, dir, "git", "clone", "--quiet", "file://"+origin, ".")
	return dir
}

func TestSourcesAgreeOnTheVersion(t *testing.T) {
	type versions struct{ Version, AppVersion string }
	chart := decode[versions](t, read(t, "../../charts/mcpadmit/Chart.yaml"))
	if chart.Version != chart.AppVersion {
		t.Errorf("the chart's version is %s, and its appVersion %s", chart.Version, chart.AppVersion)
	}
	if guard := decode[versions](t, read(t, "../../charts/mcpadmit-guard/Chart.yaml")); guard != chart {
		t.Errorf("the guard's chart has %+v, and the operator's %+v", guard, chart)
	}
	for _, manifest := range []string{"manager/manager.yaml", "samples/guard-sidecar.yaml"} {
		contains(t, string(read(t, "../../config", manifest)), "image: mcpadmit:"+chart.AppVersion+"\n")
	}
}
