package catalog

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// The kubelet writes each version of a ConfigMap into a new folder, points this link at it, and deletes the old one.
const kubeletLink = "..data"

// currentFolder returns where the files of the current version are.
func currentFolder(dir string) string {
	if version, err := filepath.EvalSymlinks(filepath.Join(dir, kubeletLink)); err == nil {
		return version
	}
	return dir
}

// FromDir reads a folder at which the catalog ConfigMap is mounted. It never mixes two versions.
func FromDir(dir string) (*Catalog, error) {
	for {
		folder := currentFolder(dir)
		c, err := readFolder(folder)
		if err == nil || currentFolder(dir) == folder {
			return c, err
		}
	}
}

// readFolder takes every file that is named like a key, since the digest also covers the keys of later releases.
func readFolder(folder string) (*Catalog, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	data, binaryData := map[string]string{}, map[string][]byte{}
	for _, entry := range entries {
		key, isCompressed := strings.CutSuffix(entry.Name(), ".gz")
		if !strings.HasSuffix(key, ".json") {
			continue
		}
		content, err := os.ReadFile(filepath.Join(folder, entry.Name())) //nolint:gosec // the caller names the folder
		switch {
		case err != nil:
			return nil, err
		case isCompressed:
			binaryData[entry.Name()] = content
		default:
			data[key] = string(content)
		}
	}
	return FromConfigMap(data, binaryData)
}

// Watcher follows a mounted catalog.
type Watcher struct {
	dir      string
	onChange func(*Catalog, error)
	current  atomic.Pointer[Catalog]
	loaded   os.FileInfo
	failure  string
}

const pollInterval = 250 * time.Millisecond

// Watch reads dir now, and again whenever it changes until ctx ends. Mount the whole
// ConfigMap: the kubelet does not update a subPath mount.
//
// onChange, which may be nil, is called with each new catalog, or with nil and the reason
// why there is none. Its first call is made before Watch returns.
func Watch(ctx context.Context, dir string, onChange func(*Catalog, error)) *Watcher {
	w := &Watcher{dir: dir, onChange: onChange}
	w.refresh()
	go func() {
		// Polling one file survives a folder that is missing at first, or is replaced whole.
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				w.refresh()
			}
		}
	}()
	return w
}

// Catalog returns the current catalog. It is nil, and so denies all, while the folder is missing or unreadable.
func (w *Watcher) Catalog() *Catalog { return w.current.Load() }

func (w *Watcher) refresh() {
	index, _ := os.Stat(filepath.Join(currentFolder(w.dir), IndexKey)) // FromDir reports the error
	if index != nil && w.loaded != nil && os.SameFile(index, w.loaded) && index.ModTime().Equal(w.loaded.ModTime()) &&
		index.Size() == w.loaded.Size() {
		return
	}
	c, err := FromDir(w.dir)
	w.current.Store(c)
	failure := ""
	w.loaded = index
	if err != nil {
		w.loaded, failure = nil, err.Error()
	}
	if w.onChange != nil && (err == nil || failure != w.failure) {
		w.onChange(c, err)
	}
	w.failure = failure
}
