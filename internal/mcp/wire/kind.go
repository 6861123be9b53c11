package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
)

// Kind is one kind of thing that a server declares. The operator, the CLI and the guard all go by this table.
type Kind struct {
	Name string
	// Prefix begins the name of each item, as in prompt/review.
	Prefix string
	// Capability is the path by which a server's capabilities declare the kind.
	Capability []string
	// ListMethod answers with the items in ListMember. NameMember names each of them.
	ListMethod, ListMember, NameMember string
	// GetMethod asks for one item. GetMember is where a result holds a single one.
	GetMethod, GetMember string
	// Topic is that of the notification that tells of a change.
	Topic Topic
	// HasStandIn is true if an older definition can be served in place of the server's.
	HasStandIn bool
	// IsCostly is true if its items can take megabytes to read, so that they are read only for a review.
	IsCostly bool
	// MaxBytes bounds one definition, MaxItems their number, and MaxListingBytes all the replies that bring them.
	MaxBytes, MaxItems, MaxListingBytes int
}

// The kinds. Resource is for plain resources, which are data, and no items.
var (
	Tool = &Kind{
		Name: "tool", Prefix: "tool/", Capability: []string{"tools"}, Topic: Tools, HasStandIn: true,
		ListMethod: "tools/list", ListMember: "tools", NameMember: "name", GetMethod: "tools/call",
		MaxBytes: 256 << 10, MaxItems: MaxTools, MaxListingBytes: MaxListingBytes,
	}
	Instructions = &Kind{
		Name: "instructions", Prefix: "server/instructions", HasStandIn: true, GetMember: "instructions",
		MaxBytes: 512 << 10,
	}
	Prompt = &Kind{
		Name: "prompt", Prefix: "prompt/", Capability: []string{"prompts"}, Topic: Prompts, HasStandIn: true,
		ListMethod: "prompts/list", ListMember: "prompts", NameMember: "name", GetMethod: "prompts/get",
		MaxBytes: 256 << 10, MaxItems: 5000, MaxListingBytes: 8 << 20,
	}
	Template = &Kind{
		Name: "template", Prefix: "template/", Capability: []string{"resources"}, Topic: Resources, HasStandIn: true,
		ListMethod: "resources/templates/list", ListMember: "resourceTemplates", NameMember: "uriTemplate",
		MaxBytes: 256 << 10, MaxItems: 5000, MaxListingBytes: 8 << 20,
	}
	View = &Kind{
		Name: "view", Prefix: "view/", Capability: []string{"resources"}, Topic: Resources, IsCostly: true,
		NameMember: "uri", GetMethod: "resources/read", GetMember: "contents",
		MaxBytes: 256 << 10, MaxItems: 200, MaxListingBytes: MaxListingBytes,
	}
	Skill = &Kind{
		Name: "skill", Prefix: "skill/", Capability: []string{"extensions", "io.modelcontextprotocol/skills"},
		ListMethod: "skills/list", ListMember: "skills", NameMember: "uri", GetMethod: "skills/get", GetMember: "skill",
		Topic: Resources, MaxBytes: 256 << 10, MaxItems: 5000, MaxListingBytes: 8 << 20,
	}
	Resource = &Kind{
		Name: "resource", Capability: []string{"resources"}, Topic: Resources,
		ListMethod: "resources/list", ListMember: "resources", NameMember: "uri",
		MaxBytes: 256 << 10, MaxItems: 100_000, MaxListingBytes: 8 << 20,
	}
)

// ContentKinds are those of all items but tools.
var ContentKinds = []*Kind{Instructions, Prompt, Template, View, Skill}

// Topic is a capability whose list can change.
type Topic string

// The topics.
const (
	Tools     Topic = "tools"
	Prompts   Topic = "prompts"
	Resources Topic = "resources"
)

// Topics has them all.
var Topics = []Topic{Tools, Prompts, Resources}

// Notification is the method that tells of a change.
func (t Topic) Notification() string { return "notifications/" + string(t) + "/list_changed" }

// Filter is the member by which subscriptions/listen asks for that notification.
func (t Topic) Filter() string { return string(t) + "ListChanged" }

// TopicsOfSubscription takes the request subscriptions/listen, or its acknowledgement.
func TopicsOfSubscription(message []byte) []Topic {
	filters := jsonscan.Member(message, "params", "notifications")
	return slices.DeleteFunc(slices.Clone(Topics), func(t Topic) bool {
		return string(jsonscan.Member(filters, t.Filter())) != "true"
	})
}

// IsDeclaredIn takes a server's capabilities.
func (k *Kind) IsDeclaredIn(capabilities []byte) bool {
	declared := jsonscan.Member(capabilities, k.Capability...)
	return declared != nil && string(declared) != "null" && string(declared) != "false"
}

// KindOf returns the kind of content that has a name such as prompt/review, or nil.
func KindOf(name string) *Kind {
	for _, kind := range ContentKinds {
		if name == kind.Prefix || kind.NameMember != "" && strings.HasPrefix(name, kind.Prefix) {
			return kind
		}
	}
	return nil
}

// Define returns the definition of content as a server gives it: an object whose one member is named after the kind.
// So no content has the digest of a tool, or of another kind.
func (k *Kind) Define(listed []byte) []byte {
	return slices.Concat([]byte(`{"`+k.Name+`":`), listed, []byte("}"))
}

// ContentIn undoes Define. The kind is nil for the definition of a tool.
func ContentIn(definition []byte) (_ *Kind, listed []byte) {
	for _, kind := range ContentKinds {
		rest, isOfKind := bytes.CutPrefix(definition, []byte(`{"`+kind.Name+`":`))
		if !isOfKind {
			continue
		}
		if value, end, _ := jsonscan.CutValue(rest); string(end) == "}" {
			return kind, value
		}
	}
	return nil, nil
}

// NameOf returns the name of content as a server gives it, such as prompt/review.
func (k *Kind) NameOf(listed []byte) string {
	if k.NameMember == "" {
		return k.Prefix
	}
	return k.Prefix + TextAt(listed, k.NameMember)
}
