//go:build dist

package dist

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// imagePrograms are at the root of the image, and each has an archive of its own for Linux.
var imagePrograms = []string{"manager", "guard"}

type descriptor struct {
	Digest      string
	Size        int
	Annotations map[string]string
}

func (d descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// verifyImage follows the archive's digests as a runtime would, and returns the unpacked file system.
func verifyImage(t *testing.T, r release, platform string) string {
	t.Helper()
	layout := unpack(t, r.file("mcpadmit-image", platform, ".tar"))
	blob := func(d descriptor) []byte {
		content := read(t, layout, d.path())
		if digest(content) != d.Digest || len(content) != d.Size {
			t.Fatalf("the blob does not match %v", d)
		}
		return content
	}
	entry := decode[struct{ Manifests []descriptor }](t, read(t, layout, "index.json")).Manifests[0]
	manifest := decode[struct {
		Config descriptor
		Layers []descriptor
	}](t, blob(entry))
	name := r.image + ":" + r.version
	contains(t, entry.Annotations["io.containerd.image.name"], name)
	contains(t, string(read(t, layout, "manifest.json")), `"`+name+`"`, manifest.Config.path(),
		manifest.Layers[0].path())

	config := decode[struct {
		OS, Architecture string
		Config           struct {
			User       string
			Entrypoint []string
		}
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}](t, blob(manifest.Config))
	if !regexp.MustCompile(`^[1-9]\d*:[1-9]\d*$`).MatchString(config.Config.User) {
		t.Errorf("user %q is not numeric and non-root", config.Config.User)
	}
	if config.OS+"/"+config.Architecture != platform || !slices.Equal(config.Config.Entrypoint, []string{"/manager"}) {
		t.Errorf("want /manager on %s, got %+v", platform, config)
	}
	reader, err := gzip.NewReader(bytes.NewReader(blob(manifest.Layers[0])))
	check(t, err)
	layer, err := io.ReadAll(reader)
	check(t, err)
	if !slices.Equal(config.RootFS.DiffIDs, []string{digest(layer)}) {
		t.Errorf("diff_ids %v do not match the layer", config.RootFS.DiffIDs)
	}

	root := unpack(t, filepath.Join(layout, manifest.Layers[0].path()))
	for _, program := range imagePrograms {
		builtFor(t, filepath.Join(root, program), platform)
		isStatic(t, filepath.Join(root, program))
	}
	verifyFileSystem(t, root)
	return root
}

func verifyFileSystem(t *testing.T, root string) {
	t.Helper()
	const roots = "etc/ssl/certs/ca-certificates.crt"
	for path, need := range map[string]os.FileMode{
		"manager": 0o5, "guard": 0o5, "etc": 0o5, "etc/ssl": 0o5, "etc/ssl/certs": 0o5, roots: 0o4,
	} {
		info, err := os.Stat(filepath.Join(root, path))
		check(t, err)
		if info.Mode()&0o7 != need {
			t.Errorf("%s has mode %s, which does not suit a user who is not its owner", path, info.Mode())
		}
	}
	bundle := read(t, root, roots)
	if count := bytes.Count(bundle, []byte("BEGIN CERTIFICATE")); count < 50 ||
		!x509.NewCertPool().AppendCertsFromPEM(bundle) {
		t.Errorf("the %d CA roots are too few or do not parse", count)
	}
}

func isStatic(t *testing.T, path string) {
	t.Helper()
	program, err := elf.NewFile(bytes.NewReader(read(t, path)))
	check(t, err)
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool {
		return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC
	}) {
		t.Errorf("%s is not static", filepath.Base(path))
	}
}
