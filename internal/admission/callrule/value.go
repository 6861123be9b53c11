package callrule

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/strictjson"
)

// value is a part of the arguments. It is decoded only if the expression reads it, and then one level at a time.
type value struct {
	call *call
	text []byte
	// at is that of the parent until the value is decoded, if it is a member.
	at       place
	isMember bool
	key      string
	// index is set only in a tuple.
	index   int
	parent  *value
	field   *field
	decoded ref.Val
}

const (
	// maxWork counts members and elements, and each 256 bytes that are read to find them.
	maxWork, bytesPerWork = 100_000, 256
	maxStringBytes        = 2 << 20
	maxSafeInteger        = 1<<53 - 1
)

const (
	errTooLarge  expression.Refusal = "the arguments that it reads are too large to check"
	errWrongType expression.Refusal = "an argument does not have the type that the tool declares, " +
		"and a server could convert it"
	errJSONInString expression.Refusal = "an argument is JSON inside a string, and a server could unpack it; " +
		"send the value itself"
	errUnsafeNumber expression.Refusal = "a number is beyond 2^53, and servers read it differently"
)

// Decode implements expression.Lazy.
func (v *value) Decode() ref.Val {
	if v.decoded != nil {
		return v.decoded
	}
	if v.isMember {
		v.at = v.at.member(v.key)
	}
	decoded, err := v.call.decode(v)
	if err != nil {
		v.call.doubt = cmp.Or(v.call.doubt, err)
		decoded = types.WrapErr(err)
	}
	v.decoded = decoded
	return decoded
}

// name returns the key of the value, or that of the array which holds it.
func (v *value) name() string {
	if v.isMember || v.parent == nil {
		return v.key
	}
	return v.parent.name()
}

var typesByFirstByte = map[jsontext.Kind]typeSet{
	't': booleanType, 'f': booleanType, '0': numberType, '"': stringType, '[': arrayType, '{': objectType,
}

func (c *call) decode(v *value) (ref.Val, error) {
	kind := jsontext.Value(v.text).Kind()
	c.work += uint64(len(v.text)) / bytesPerWork
	switch {
	case kind == 'n': // it stays apart from an absent value, since it may clear a field or lift a limit
		return types.NullValue, nil
	case c.work > maxWork:
		return nil, errTooLarge
	// Pydantic, for one, takes "true" for true, and "7" for 7.
	case v.at.types&typesByFirstByte[kind] == 0:
		return nil, errWrongType
	case kind == '{':
		return c.decodeObject(v)
	case kind == '[':
		return c.decodeArray(v)
	case kind == '"':
		return decodeString(v)
	case kind == '0':
		return decodeNumber(v)
	}
	return types.Bool(kind == 't'), nil
}

// next returns the member or the element at which a reader stands.
func (c *call) next(r *strictjson.Reader, at place, parent *value) (*value, error) {
	c.work++
	if c.work > maxWork {
		return nil, errTooLarge
	}
	text, err := r.Value()
	return &value{call: c, text: text, at: at, parent: parent}, err
}

func (c *call) decodeArray(v *value) (ref.Val, error) {
	var elements []any
	at, isTuple := v.at.element(), v.at.isTuple()
	err := strictjson.Read(v.text, func(r *strictjson.Reader) error {
		return r.Elements(func() error {
			element, err := c.next(r, at, v)
			if err != nil {
				return err
			}
			if isTuple {
				element.index = len(elements)
			}
			elements = append(elements, element)
			return nil
		})
	})
	return types.NewDynamicList(expression.LazyAdapter, elements), err
}

func (c *call) decodeObject(v *value) (ref.Val, error) {
	members := map[string]any{}
	o := &object{nullable: nullable{call: c}, name: v.name(), at: v.at}
	err := strictjson.Read(v.text, func(r *strictjson.Reader) error {
		return r.Members(func(text []byte) error {
			key := string(text)
			isNull := r.Peek() == 'n'
			if isNull && c.dropsNulls {
				return r.Skip()
			}
			if !v.at.declares(key) {
				key = o.respell(key)
				o.addUndeclared(key)
			}
			if members[key] != nil { // it has been respelled
				return errOtherSpelling
			}
			if isNull {
				o.addNull(v, key)
			}
			member, err := c.next(r, v.at, v)
			if err != nil {
				return err
			}
			member.isMember, member.key = true, key
			members[key] = member
			return nil
		})
	})
	o.Mapper = types.NewStringInterfaceMap(expression.LazyAdapter, members)
	return o, err
}

func decodeString(v *value) (ref.Val, error) {
	if len(v.text) > maxStringBytes {
		return nil, errTooLarge
	}
	unquoted, _ := jsontext.AppendUnquote(nil, v.text) // it replaces a lone surrogate, and goes on
	text := string(unquoted)
	// Python's MCPServer parses each top-level argument that is not a plain string.
	mayBeUnpacked := v.parent.parent == nil || v.at.types != anyType
	if mayBeUnpacked && v.at.types&typeInside(text) != 0 {
		return nil, errJSONInString
	}
	return types.String(text), nil
}

// typeInside goes by the brackets alone, since Python takes more than JSON.
func typeInside(text string) typeSet {
	switch text = strings.TrimSpace(text); {
	case text == "null":
		return nullType
	case strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]"):
		return arrayType
	case strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}"):
		return objectType
	}
	return 0
}

// decodeNumber gives the same for 7, 7.0 and 70e-1. As in Kubernetes, the type number makes each a double.
func decodeNumber(v *value) (ref.Val, error) {
	number, err := strconv.ParseFloat(string(v.text), 64)
	isDeclaredNumber := v.at.types != anyType && v.at.types&fractionType != 0
	switch {
	case err != nil || math.Abs(number) > maxSafeInteger:
		return nil, errUnsafeNumber
	case number == math.Trunc(number) && !isDeclaredNumber:
		return types.Int(number), nil
	}
	return types.Double(number), nil
}
