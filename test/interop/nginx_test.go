//go:build interop

package interop

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var nginx = flag.String("nginx", "nginx", "the nginx `program`")

// Only paths and process handling are set: how nginx treats headers is its default.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	%s
}
`

const nginxServer = `
	server {
		listen %s;
		location / { proxy_pass http://%s; %s }
	}
`

// behindNginx returns the same server, reached through nginx.
func (s server) behindNginx(t *testing.T) server {
	t.Helper()
	return behindNginx(t, "", s)[0]
}

// withNewAddress returns the server as it will be reached through a proxy, and the addresses of both.
func (s server) withNewAddress(t *testing.T) (proxied server, address, upstreamAddress string) {
	t.Helper()
	upstream, err := url.Parse(s.url)
	must(t, err)
	address, err = mcptest.ReservedAddress()
	must(t, err)
	s.url = "http://" + address + upstream.Path
	return s, address, upstream.Host
}

// behindNginx returns the same servers, reached through one nginx that has these settings in each location.
func behindNginx(t *testing.T, settings string, servers ...server) (proxied []server) {
	t.Helper()
	var blocks []byte
	for _, s := range servers {
		front, address, upstream := s.withNewAddress(t)
		proxied = append(proxied, front)
		blocks = fmt.Appendf(blocks, nginxServer, address, upstream, settings)
	}

	folder := t.TempDir()
	config := filepath.Join(folder, "nginx.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, blocks), 0o600))
	args := []string{"-p", folder, "-c", config, "-e", "stderr"}
	if os.Geteuid() == 0 {
		args = append(args, "-g", "user root;") // nginx would look for a group "nobody", which Debian lacks
	}
	command := exec.CommandContext(t.Context(), *nginx, args...)
	command.Stderr = t.Output()
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it by then

	// nginx writes this file once it holds the port.
	await(t, "nginx to listen", func() bool {
		_, err := os.Stat(filepath.Join(folder, "nginx.pid"))
		return err == nil
	})
	return proxied
}
