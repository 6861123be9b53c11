package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"

	"github.com/mcpadmit/mcpadmit/internal/mcp/egress"
)

func networkOf(checksAddresses bool, ranges []string) (egress.Network, error) {
	network := egress.SystemNetwork()
	if !checksAddresses {
		if len(ranges) > 0 {
			return network, errors.New("--allow-cidr needs --check-addresses")
		}
		return network, nil
	}
	network.Policy = &egress.Policy{Namespace: "NAMESPACE"} // it stands in the advice of errors
	for _, text := range ranges {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return network, fmt.Errorf("--allow-cidr has %q, and each must be a range such as 10.20.0.0/16", text)
		}
		network.Policy.Grants = append(network.Policy.Grants, egress.Grant{Prefix: prefix})
	}
	return network, nil
}

// upstreamTLS reads the CA certificates for each connection, so that the guard follows a rotation as the operator does.
func upstreamTLS(caFile, serverName string, upstream *url.URL) (*tls.Config, error) {
	config := &tls.Config{ServerName: serverName}
	if caFile == "" {
		return config, nil
	}
	config.InsecureSkipVerify = true // VerifyConnection does it instead
	config.VerifyConnection = func(state tls.ConnectionState) error {
		roots, err := readRoots(caFile)
		if err != nil {
			return err
		}
		options := x509.VerifyOptions{
			DNSName: cmp.Or(serverName, upstream.Hostname()), Roots: roots, Intermediates: x509.NewCertPool(),
		}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	_, err := readRoots(caFile)
	return config, err
}

func readRoots(caFile string) (*x509.CertPool, error) {
	bundle, err := os.ReadFile(caFile) //nolint:gosec // the administrator names it
	if err != nil {
		return nil, fmt.Errorf("--upstream-ca-file: %w", err)
	}
	roots, err := egress.Roots(caFile, bundle)
	if err != nil {
		return nil, fmt.Errorf("--upstream-ca-file: %w", err)
	}
	return roots, nil
}
