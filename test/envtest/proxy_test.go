package envtest

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// apiProxy sees a manager's writes, but for Events, one at a time.
type apiProxy struct {
	*httptest.Server

	mutex  sync.Mutex
	writes []string
	// intercept, if set, decides on a write. It may let it through by calling forward.
	intercept func(number int, forward func())
}

func (w *world) useProxy() *apiProxy {
	target, err := url.Parse(w.cluster.Config.Host)
	w.must(err)
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.FlushInterval, upstream.ErrorLog = -1, log.New(io.Discard, "", 0)
	upstream.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(w.cluster.Config)) // the manager's own token counts
	w.must(err)

	p := &apiProxy{}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet || strings.Contains(request.URL.Path, "/events") {
			upstream.ServeHTTP(response, request)
			return
		}
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.writes = append(p.writes, request.Method+" "+path.Base(request.URL.Path))
		held := httptest.NewRecorder()
		forward := func() { upstream.ServeHTTP(held, request) }
		held.Code = http.StatusInternalServerError
		if p.intercept == nil {
			forward()
		} else {
			p.intercept(len(p.writes), forward)
		}
		response.Header().Set("Content-Type", held.Header().Get("Content-Type"))
		response.Header().Set("Content-Encoding", held.Header().Get("Content-Encoding"))
		response.WriteHeader(held.Code)
		_, _ = held.Body.WriteTo(response)
	}))
	p.Config.ErrorLog = upstream.ErrorLog
	p.StartTLS()
	w.Cleanup(p.Close)
	w.proxy = p
	return p
}

func (p *apiProxy) cluster() *clientcmdapi.Cluster {
	return &clientcmdapi.Cluster{Server: p.URL, CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})}
}

// reset returns the writes so far, counts from zero again, and sets a new intercept.
func (p *apiProxy) reset(intercept func(number int, forward func())) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	writes := strings.Join(p.writes, ", ")
	p.writes, p.intercept = nil, intercept
	return writes
}
