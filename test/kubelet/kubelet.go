// Package kubelet lays out a ConfigMap volume as the kubelet does, for tests that have none.
package kubelet

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// Project writes a new version of the files, swaps the ..data link to it, and deletes the old version.
func Project(dir string, data map[string]string, binaryData map[string][]byte) error {
	files := map[string][]byte{}
	maps.Copy(files, binaryData)
	for key, text := range data {
		files[key] = []byte(text)
	}
	version, err := os.MkdirTemp(dir, "..version")
	if err != nil {
		return err
	}
	for key, content := range files {
		if err := os.WriteFile(filepath.Join(version, key), content, 0o644); err != nil {
			return err
		}
	}

	link, next := filepath.Join(dir, "..data"), filepath.Join(dir, "..data_tmp")
	old, _ := filepath.EvalSymlinks(link) // there is none at first
	if err := errors.Join(os.Symlink(filepath.Base(version), next), os.Rename(next, link)); err != nil {
		return err
	}
	for key := range files {
		if err := os.Symlink(filepath.Join("..data", key), filepath.Join(dir, key)); err != nil &&
			!errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return os.RemoveAll(old)
}
