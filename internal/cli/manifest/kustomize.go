package manifest

import (
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// KustomizationThatPatchesWith returns the kustomization, in the file's folder or above it,
// that uses the file as a patch, or "".
func KustomizationThatPatchesWith(file string) string {
	file, err := filepath.Abs(file)
	if err != nil {
		return ""
	}
	for dir := filepath.Dir(file); ; dir = filepath.Dir(dir) {
		for _, name := range kustomizationNames {
			kustomization := filepath.Join(dir, name)
			if _, patches := partsOf(kustomization); slices.Contains(patches, file) {
				return kustomization
			}
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// FilesBelow returns the paths that a kustomization applies before a patch of its own, in that order.
// Those of remote bases do not exist.
func FilesBelow(kustomization, patch string) []string {
	files := filesOf(kustomization, map[string]bool{})
	patch, _ = filepath.Abs(patch)
	return files[:max(slices.Index(files, patch), 0)]
}

func filesOf(kustomization string, seen map[string]bool) (files []string) {
	resolved, err := filepath.EvalSymlinks(kustomization)
	if err != nil || seen[resolved] {
		return nil
	}
	seen[resolved] = true
	resources, patches := partsOf(kustomization)
	for _, resource := range resources {
		files = append(files, resource)
		for _, name := range kustomizationNames {
			files = append(files, filesOf(filepath.Join(resource, name), seen)...)
		}
	}
	return append(files, patches...)
}

// partsOf returns none for a file that kustomize could not read either.
func partsOf(kustomization string) (resources, patches []string) {
	var fields struct {
		Resources, Bases, Components []string
		Patches                      []struct{ Path string }
		StrategicMerge               []string `yaml:"patchesStrategicMerge"`
	}
	text, _ := os.ReadFile(kustomization) //nolint:gosec // beside a file that the user names
	_ = yaml.Unmarshal(text, &fields)
	dir := filepath.Dir(kustomization)
	for _, resource := range slices.Concat(fields.Resources, fields.Bases, fields.Components) {
		resources = append(resources, filepath.Join(dir, resource))
	}
	for _, patch := range fields.StrategicMerge {
		patches = append(patches, filepath.Join(dir, patch))
	}
	for _, patch := range fields.Patches {
		patches = append(patches, filepath.Join(dir, patch.Path))
	}
	return resources, patches
}

// dropDirectives removes each "$patch", which tells kustomize how to merge and is no field.
func dropDirectives(node *yaml.Node) {
	if key, _ := entry(node, "$patch"); key != nil {
		i := slices.Index(node.Content, key)
		node.Content = slices.Delete(node.Content, i, i+2)
	}
	for _, child := range node.Content {
		dropDirectives(child)
	}
}
