package egress

import (
	"bytes"
	"crypto/x509"
	"fmt"
)

// AddRoots adds the certificates of a PEM bundle to a pool, and reports whether there were any.
func AddRoots(pool *x509.CertPool, bundle []byte) bool {
	return pool.AppendCertsFromPEM(bytes.TrimPrefix(bundle, []byte("\uFEFF")))
}

// Roots returns a pool with only the certificates of a PEM bundle. The error names the bundle's source.
func Roots(source string, bundle []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !AddRoots(pool, bundle) {
		return nil, fmt.Errorf("%s holds no PEM certificate", source)
	}
	return pool, nil
}
