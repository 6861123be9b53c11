//go:build interop

package interop

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var traefik = flag.String("traefik", "traefik", "the Traefik `program`")

// On a busy machine Traefik cuts a stream now and then, with or without the guard: it closes its connection to a server
// whose reply starts before Traefik has seen the end of the request's body. A failover service reads that body first.
// This one never fails over, since nothing answers 599.
const traefikRoute = `
[http.routers.%[1]s]
entryPoints = ["%[1]s"]
rule = 'PathPrefix("/")'
service = "%[1]s-buffered"

[http.services.%[1]s-buffered.failover]
service = "%[1]s"
fallback = "%[1]s"
errors = { status = ["599"], maxRequestBodyBytes = 8388608 }

[[http.services.%[1]s.loadBalancer.servers]]
url = "http://%[2]s"
`

// behindTraefik returns the same guards, reached through one Traefik.
func behindTraefik(t *testing.T, guards ...server) (proxied []server) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "routes.toml")
	args := []string{
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--providers.file.filename=" + file,
	}
	var routes []byte
	for i, guard := range guards {
		front, address, upstream := guard.withNewAddress(t)
		proxied = append(proxied, front)
		name := fmt.Sprint("guard", i)
		args = append(args, "--entryPoints."+name+".address="+address)
		routes = fmt.Appendf(routes, traefikRoute, name, upstream)
	}
	must(t, os.WriteFile(file, routes, 0o600))
	command := exec.CommandContext(t.Context(), *traefik, args...)
	command.Stdout, command.Stderr = t.Output(), t.Output()
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it by then

	// Traefik answers 404 until it has read its routes. The guard answers a body that is not JSON with 400.
	for _, front := range proxied {
		await(t, "Traefik to route to "+front.url, func() bool {
			response, err := http.Post(front.url, "application/json", strings.NewReader("?"))
			if err != nil {
				return false
			}
			defer response.Body.Close()
			return response.StatusCode == http.StatusBadRequest
		})
	}
	return proxied
}
