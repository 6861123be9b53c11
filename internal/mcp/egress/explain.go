package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/mcpadmit/mcpadmit/internal/failure"
)

// Explain turns an error from sending a request, or from reading its reply, into a failure.
func (c *Client) Explain(ctx context.Context, err error) error {
	host := c.URL.Host
	if pod := c.route.network.pod; pod != nil {
		host += " at " + pod.addresses[0].String()
	}
	return c.explain(ctx, host, err)
}

// explain leaves out URLs, whose query may be secret, and source ports, which would change the status at every retry.
func (c *Client) explain(ctx context.Context, host string, err error) error {
	if known, ok := errors.AsType[*failure.Error](err); ok {
		return known
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "proxyconnect" {
		host = "the egress proxy for " + host
	}
	timeout, isNetError := errors.AsType[net.Error](err)
	dns, isDNS := errors.AsType[*net.DNSError](err)
	unverified, isUnverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, isRecord := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case isDNS:
		return failure.New(failure.DNSFailed,
			"The name %s did not resolve (%s). Check the host in the URL, and that its Service exists.",
			c.Quote(dns.Name), c.Quote(dns.Err))
	case errors.Is(context.Cause(ctx), context.DeadlineExceeded), isNetError && timeout.Timeout():
		return failure.New(failure.Timeout,
			"%s did not accept a connection, or answer on it, in time. "+
				"Check that the server runs, and any NetworkPolicy or firewall on the way.", host)
	case errors.Is(err, syscall.ECONNREFUSED):
		return failure.New(failure.ConnectionRefused,
			"%s refused the connection. Check the port, and that the server is running and ready.", host)
	case isUnverified:
		return c.explainCertificate(host, unverified.Err)
	case isRecord, errors.Is(err, http.ErrSchemeMismatch):
		return failure.New(failure.TLSFailed, "%s does not speak TLS. Use http://, or the server's TLS port.", host)
	case strings.Contains(err.Error(), "tls: "): // crypto/tls has no type for alerts
		return failure.New(failure.TLSFailed,
			"The TLS handshake with %s failed: %s. "+
				"If the server wants a client certificate, set tls.clientCertificate.",
			host, c.Quote(rootCause(err).Error()))
	case strings.Contains(err.Error(), "malformed"): // the error quotes what the peer sent
		return failure.New(failure.NotMCP, "%s does not speak valid HTTP/1.1. Check the scheme and the port.", host)
	}
	return failure.New(failure.ConnectionFailed,
		"The connection to %s failed: %s. Check the server's logs and the network in between.",
		host, c.Quote(rootCause(err).Error()))
}

func (c *Client) explainCertificate(host string, err error) error {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return failure.New(failure.TLSFailed,
			"The certificate of %s is signed by an unknown authority. Give its CA in tls.caBundle (CLI: --ca-file).",
			host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return failure.New(failure.TLSFailed, "The certificate of %s has expired or is not yet valid. Renew it.", host)
	}
	return failure.New(failure.TLSFailed,
		"The certificate of %s was refused: %s. If it has another name, set tls.serverName.", host,
		c.Quote(err.Error()))
}

func rootCause(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
