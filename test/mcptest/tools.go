package mcptest

import "fmt"

// Plain returns the definition of a tool without headers. An empty description is left out.
func Plain(name, description string) string {
	if description == "" {
		return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name)
	}
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object"}}`, name, description)
}

// Annotated returns a tool whose required argument "region" is mirrored into Mcp-Param-Region.
func Annotated(name string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","required":["region","query"],"properties":{`+
		`"region":{"type":"string","x-mcp-header":"Region"},"query":{"type":"string"}}}}`, name)
}

// Optional returns a tool whose optional argument "job" is mirrored into Mcp-Param-Job.
func Optional(name string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":%s}`, name, JobSchema)
}

// JobSchema is the input schema of Optional.
const JobSchema = `{"type":"object","properties":{"job":{"type":"string","x-mcp-header":"Job"}}}`

// BadAnnotation returns a tool whose header name would inject another header.
func BadAnnotation(name string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","properties":{"zone":{"type":"string",`+
		`"x-mcp-header":"Zone\r\nX-Admin: 1"}}}}`, name)
}

// ReadOnly adds that hint to a definition.
func ReadOnly(definition string) string {
	return `{"annotations":{"readOnlyHint":true},` + definition[1:]
}

// Described adds a description to a definition that has none.
func Described(definition, description string) string {
	return fmt.Sprintf(`{"description":%q,%s`, description, definition[1:])
}
