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
	"sync/atomic"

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

	// watchGates holds a *sync.Mutex for each resource. Its watches pass on nothing while that is locked.
	watchGates sync.Map
	// lists holds an *atomic.Int64 for each resource.
	lists sync.Map
}

func entryOf[T any](entries *sync.Map, resource string) *T {
	entry, _ := entries.LoadOrStore(resource, new(T))
	return entry.(*T)
}

// holdWatch makes the watches of a resource lag until release is called.
func (p *apiProxy) holdWatch(resource string) (release func()) {
	gate := entryOf[sync.Mutex](&p.watchGates, resource)
	gate.Lock()
	return sync.OnceFunc(gate.Unlock)
}

func (p *apiProxy) listsOf(resource string) int64 {
	return entryOf[atomic.Int64](&p.lists, resource).Load()
}

type gatedBody struct {
	io.ReadCloser
	gate *sync.Mutex
}

func (b gatedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.gate.Lock()
	defer b.gate.Unlock()
	return n, err
}

func (p *apiProxy) noteRead(response *http.Response) error {
	resource := path.Base(response.Request.URL.Path)
	if response.Request.URL.Query().Has("watch") {
		response.Body = gatedBody{response.Body, entryOf[sync.Mutex](&p.watchGates, resource)}
	} else if response.Request.Method == http.MethodGet {
		entryOf[atomic.Int64](&p.lists, resource).Add(1)
	}
	return nil
}

func (w *world) useProxy() *apiProxy {
	target, err := url.Parse(w.cluster.Config.Host)
	w.must(err)
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.FlushInterval, upstream.ErrorLog = -1, log.New(io.Discard, "", 0)
	// The manager's own token counts.
	upstream.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(w.cluster.Config))
	w.must(err)

	p := &apiProxy{}
	upstream.ModifyResponse = p.noteRead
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
	return &clientcmdapi.Cluster{
		Server: p.URL, CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{
			Type: "CERTIFICATE", Bytes: p.Certificate().Raw,
		}),
	}
}

// reset returns the writes so far, counts from zero again, and sets a new intercept.
func (p *apiProxy) reset(intercept func(number int, forward func())) string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	writes := strings.Join(p.writes, ", ")
	p.writes, p.intercept = nil, intercept
	return writes
}
