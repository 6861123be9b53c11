package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// serveGateway takes routes as "NAME=URL NAME=URL", and forwards /NAME to its URL.
// Each request has a connection of its own, so that kube-proxy picks a pod every time.
func serveGateway(routes string) error {
	for route := range strings.FieldsSeq(routes) {
		name, address, _ := strings.Cut(route, "=")
		target, err := url.Parse(address)
		if err != nil {
			return err
		}
		proxy := &httputil.ReverseProxy{
			Transport: &http.Transport{DisableKeepAlives: true},
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL, r.Out.Host = new(*target), "" },
		}
		http.HandleFunc("/"+name, func(w http.ResponseWriter, r *http.Request) {
			// Otherwise the reply's header closes the request's body. If the transport has yet to read its end,
			// it then drops the connection, and with it the reply.
			if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			proxy.ServeHTTP(w, r)
		})
	}
	return (&http.Server{Addr: ":8080"}).ListenAndServe()
}
