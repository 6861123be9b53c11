package main

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestTheRefusalOfLargeHeadersNamesTheLimit(t *testing.T) {
	s, err := start("127.0.0.1:0", http.NotFoundHandler(), make(chan error, 1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.http.Close() })

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.listener.Addr().String(), nil)
	request.Header.Set("Cookie", strings.Repeat("x", maxHeaderBytes+8<<10))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusRequestHeaderFieldsTooLarge || !strings.Contains(string(body), "128 KiB") {
		t.Errorf("got %s: %s", response.Status, body)
	}
}
