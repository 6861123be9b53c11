package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/distribution/reference"
)

type object = map[string]any

const mediaPrefix = "application/vnd.oci.image."

// image returns an OCI image layout as a tar. It has Docker's manifest.json too, for engines that read only that.
// The first program is the entrypoint.
func image(licensePath, arch, name string, programPaths []string) ([]byte, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return nil, fmt.Errorf("image name %q: %w", name, err)
	}
	tagged, ok := named.(reference.NamedTagged)
	if !ok {
		return nil, fmt.Errorf("image name %q has no tag", name)
	}
	files, err := layer(licensePath, programPaths)
	if err != nil {
		return nil, err
	}
	compressed, err := gzipped(files)
	if err != nil {
		return nil, err
	}

	entries := []entry{{name: "blobs/", mode: 0o755}, {name: "blobs/sha256/", mode: 0o755}}
	store := func(mediaType string, content []byte) (descriptor object, path string) {
		sum := sha256.Sum256(content)
		path = fmt.Sprintf("blobs/sha256/%x", sum)
		entries = append(entries, entry{name: path, mode: 0o644, content: content})
		return object{
			"mediaType": mediaPrefix + mediaType, "digest": fmt.Sprintf("sha256:%x", sum), "size": len(content),
		}, path
	}
	layerBlob, layerPath := store("layer.v1.tar+gzip", compressed)
	config, configPath := store("config.v1+json",
		encode(imageConfig(arch, tagged.Tag(), "/"+filepath.Base(programPaths[0]), files)))
	manifest, _ := store("manifest.v1+json", encode(object{
		"schemaVersion": 2, "mediaType": mediaPrefix + "manifest.v1+json", "config": config,
		"layers": []object{layerBlob},
	}))
	manifest["platform"] = object{"os": "linux", "architecture": arch}
	// containerd stores the name as given, and the kubelet asks for it in its long form.
	manifest["annotations"] = object{
		"io.containerd.image.name": tagged.String(), "org.opencontainers.image.ref.name": tagged.Tag(),
	}

	return asTar(append(entries,
		entry{name: "oci-layout", mode: 0o644, content: encode(object{"imageLayoutVersion": "1.0.0"})},
		entry{name: "index.json", mode: 0o644, content: encode(object{
			"schemaVersion": 2, "mediaType": mediaPrefix + "index.v1+json", "manifests": []object{manifest},
		})},
		entry{name: "manifest.json", mode: 0o644, content: encode([]object{{
			"Config": configPath, "RepoTags": []string{name}, "Layers": []string{layerPath},
		}})},
	))
}

func imageConfig(arch, version, entrypoint string, files []byte) object {
	return object{
		"created": epoch, "os": "linux", "architecture": arch,
		"config": object{
			// Numeric, so that the kubelet can verify runAsNonRoot.
			"User":       "65532:65532",
			"Entrypoint": []string{entrypoint},
			"Labels": object{
				"org.opencontainers.image.title": "mcpadmit", "org.opencontainers.image.version": version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
		"rootfs":  object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(files))}},
		"history": []object{{"created": epoch, "created_by": "make image"}},
	}
}

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // only literals of this file come here
	}
	return text
}
