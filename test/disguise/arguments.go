package disguise

import (
	"fmt"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

// Tool is the one that Rule is about. A call without arguments passes.
const Tool = `{"name":"act","inputSchema":{"type":"object","properties":{"path":{"type":"string"},` +
	`"url":{"type":"string"},"force":{"type":"boolean"},"pipeline":{"type":"array","items":{"type":"object"}}}}}`

// Rule forbids something of each argument of Tool.
var Rule = v1alpha1.CallRule{
	Name: "limits", Tools: []v1alpha1.Pattern{"act"}, Message: "Stay within the limits.",
	Expression: `isUnder(arguments.?path.orValue("/data"), "/data") && arguments.?force.orValue(false) != true &&
		url(arguments.?url.orValue("https://example.com")).getHostname() == "example.com" &&
		!arguments.?pipeline.orValue([]).exists(stage, "$out" in stage)`,
}

// AllowedArguments pass Rule.
const AllowedArguments = `{"path":"/data//a/../b","url":"https://example.com/a@b","force":false,"pipeline":[{"$match":{}}]}`

// ForbiddenArguments each hold what Rule forbids, for some parser.
var ForbiddenArguments = []string{
	`{"path":"/etc/passwd"}`,
	`{"p\u0061th":"\/etc\/passwd"}`,
	`{"path":"/data/../etc"}`,
	`{"path":"/data//..//etc"}`,
	`{"path":"/data/\u002e\u002e/etc"}`,
	`{"path":"/data/%2e%2e/etc"}`,
	`{"path":"/data/..\\etc"}`,
	`{"path":"/database"}`,
	`{"path":"/data","path":"/etc"}`,
	`{"path":"/etc","p\u0061th":"/data"}`,
	`{"Path":"/etc"}`,
	`{"path":"/data","PATH":"/etc"}`,
	`{"path":["/etc"]}`,
	`"{\"path\":\"/etc\"}"`,
	`{"url":"https://example.com@other.test"}`,
	`{"url":"https://example.com.other.test"}`,
	`{"url":"https://otherexample.com"}`,
	`{"url":"https://other.test\\@example.com"}`,
	`{"force":true}`,
	`{"force":"true"}`,
	`{"force":1}`,
	`{"pipeline":[{"\u0024out":"a"}]}`,
	`{"pipeline":"[{\"$out\":\"a\"}]"}`,
	`{"pipeline":["{\"$out\":\"a\"}"]}`,
	`{"pipeline":[{"$Out":"a"}]}`,
	`{"pipeline":{"0":{"$out":"a"}}}`,
}

// Call returns a call of Tool.
func Call(id int, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"act","arguments":%s}}`,
		id, arguments)
}
