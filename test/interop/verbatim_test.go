//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// verbatim speaks one protocol version, and answers tools/list with exactly these bytes. An SDK would encode them anew.
func verbatim(version, toolsList string) http.HandlerFunc {
	results := map[string]string{"tools/list": toolsList}
	if version == modernVersion {
		results["server/discover"] = fmt.Sprintf(`{"resultType":"complete","cacheScope":"private","ttlMs":0,`+
			`"supportedVersions":[%q],"capabilities":{"tools":{}}}`, version)
	} else {
		results["initialize"] = fmt.Sprintf(
			`{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"catalog","version":"1.0.0"}}`,
			version)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case json.NewDecoder(r.Body).Decode(&request) != nil:
			w.WriteHeader(http.StatusBadRequest)
		case request.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case results[request.Method] == "":
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"Method not found"}}`, request.ID)
		default:
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, results[request.Method])
		}
	}
}
