package manifest

import (
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

// KustomizationThatPatchesWith returns the kustomization, in the file's folder or above it, that uses the file as a patch, or "".
func KustomizationThatPatchesWith(file string) string {
	file, err := filepath.Abs(file)
	if err != nil {
		return ""
	}
	for dir := filepath.Dir(file); ; dir = filepath.Dir(dir) {
		for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
			kustomization := filepath.Join(dir, name)
			if slices.ContainsFunc(patchesOf(kustomization), func(patch string) bool { return filepath.Join(dir, patch) == file }) {
				return kustomization
			}
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// patchesOf returns none for a file that kustomize could not read either.
func patchesOf(kustomization string) []string {
	var fields struct {
		Patches        []struct{ Path string }
		StrategicMerge []string `yaml:"patchesStrategicMerge"`
	}
	text, _ := os.ReadFile(kustomization) //nolint:gosec // beside a file that the user names
	_ = yaml.Unmarshal(text, &fields)
	paths := fields.StrategicMerge
	for _, patch := range fields.Patches {
		paths = append(paths, patch.Path)
	}
	return paths
}
