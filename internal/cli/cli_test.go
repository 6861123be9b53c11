package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/encoding/unicode"

	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestMain(m *testing.M) {
	run := func() { os.Exit(Main()) }
	testscript.Main(m, map[string]func(){
		"mcpadmit": run, "kubectl-mcpadmit": run, "kubectl_complete-mcpadmit": run, "stdio-server": serveStdio,
	})
}

// serveStdio is a real go-sdk server with one tool, which is named by the first argument.
func serveStdio() {
	server := mcp.NewServer(&mcp.Implementation{Name: "local", Version: "1"},
		&mcp.ServerOptions{Instructions: os.Getenv("INSTRUCTIONS")})
	if prompt := os.Getenv("PROMPT"); prompt != "" {
		server.AddPrompt(&mcp.Prompt{Name: prompt}, nil)
	}
	server.AddTool(&mcp.Tool{Name: os.Args[1], InputSchema: json.RawMessage(mcptest.JobSchema)}, nil)
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: startServers, Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "resave": resave, "validsarif": validSARIF,
		}})
}

// startServers sets $CONTENT, $NEWCONTENT, $HEALTHY, $BROKEN, $LENIENT and $SECURE, whose CA is in ca.pem.
// It also sets $SAMPLES.
func startServers(env *testscript.Env) error {
	tools := []string{mcptest.Annotated("get"), mcptest.Plain("ping", "")}
	broken := mcptest.NewSDK("broken \x1b[2J", tools...)
	broken.ListAlso(mcptest.BadAnnotation("move"))
	for name, handler := range map[string]http.Handler{
		"CONTENT":    mcptest.Saying("Old words.").Server(mcptest.WithView).Stateless(),
		"NOPROMPTS":  withoutPrompts(mcptest.Saying("Old words.").Server(mcptest.WithView)).Stateless(),
		"NEWCONTENT": mcptest.Saying("New words.").Server(mcptest.WithView).Stateful(),
		"HEALTHY":    &mcptest.Mock{Tools: tools}, "BROKEN": broken.Stateless(), "LENIENT": &mcptest.Mock{
			Tools: tools, Lenient: true, SkipParamHeaders: true,
		},
	} {
		server := mcptest.Serve(handler)
		env.Defer(server.Stop)
		env.Setenv(name, server.Endpoint().String())
	}

	samples, err := filepath.Abs("../../config/samples")
	if err != nil {
		return err
	}
	env.Setenv("SAMPLES", samples)

	authorized := func(r mcptest.Request) bool {
		return r.Header.Get("Authorization") == "Bearer s3cret" && r.Header.Get("X-Tenant") == "a: b"
	}
	secure := mcptest.NewServer(mcptest.Divert(authorized, &mcptest.Mock{Tools: tools[1:]}, mcptest.Status(401)))
	secure.StartTLS()
	env.Defer(secure.Stop)
	env.Setenv("SECURE", secure.Endpoint().String())
	return os.WriteFile(filepath.Join(env.WorkDir, "ca.pem"),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600)
}

// exits STATUS ARG... runs mcpadmit, and expects that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	want := "exit status " + args[0]
	if args[0] == "0" {
		want = "<nil>"
	}
	if got := fmt.Sprint(ts.Exec("mcpadmit", args[1:]...)); got != want {
		ts.Fatalf("got %s, want %s", got, want)
	}
}

// resave FILE utf8|utf16 writes the file again with a byte order mark and CRLF.
func resave(ts *testscript.TestScript, _ bool, args []string) {
	encoding := unicode.UTF8BOM
	if args[1] == "utf16" {
		encoding = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	}
	text, err := encoding.NewEncoder().String(strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n"))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// validsarif checks the last output against the SARIF 2.1.0 schema, and reads it with another implementation.
func validSARIF(ts *testscript.TestScript, _ bool, _ []string) {
	_, err := sarif.FromString(ts.ReadFile("stdout"))
	ts.Check(err)
	// That library validates only what it has encoded itself, so take the schema from its source.
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", reflect.TypeFor[sarif.Report]().PkgPath()).Output()
	ts.Check(err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema.go"))
	ts.Check(err)
	var schema, document any
	ts.Check(json.Unmarshal(source[bytes.IndexByte(source, '`')+1:bytes.LastIndexByte(source, '`')], &schema))
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &document))
	compiler := jsonschema.NewCompiler()
	ts.Check(compiler.AddResource("sarif.json", schema))
	ts.Check(compiler.MustCompile("sarif.json").Validate(document))
}

func withoutPrompts(server *mcptest.SDK) *mcptest.SDK {
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "prompts/list" {
				return nil, errors.New("the database is down")
			}
			return next(ctx, method, request)
		}
	})
	return server
}
