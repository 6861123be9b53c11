// Command pack writes the files of a release. The same input gives the same bytes, on any host.
package main

import (
	"errors"
	"fmt"
	"os"
)

const usage = `usage:
  pack archive OUT.tar.gz|OUT.zip LICENSE PROGRAM [ALIAS...]
  pack image OUT.tar LICENSE ARCH NAME:TAG ENTRYPOINT [PROGRAM...]
  pack checksums OUT [FILE...]`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	var packed []byte
	switch {
	case len(args) >= 4 && args[0] == "archive":
		packed, err = archive(args[1], args[2], args[3], args[4:])
	case len(args) >= 6 && args[0] == "image":
		packed, err = image(args[2], args[3], args[4], args[5:])
	case len(args) >= 2 && args[0] == "checksums":
		packed, err = checksums(args[2:])
	default:
		err = errors.New(usage)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(args[1], packed, 0o644)
}
