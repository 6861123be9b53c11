package expression

import (
	"errors"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

const errUnclearURL Refusal = "a URL must have a scheme and a plain host in ASCII, " +
	"and no user, backslash or white space"

const urlFunction = "url"

var urlType = cel.OpaqueType("URL")

// urlFunctions have the names of those in Kubernetes, but refuse whatever parsers read differently.
var urlFunctions = []cel.EnvOption{
	cel.Function(urlFunction, cel.Overload("string_to_url", []*cel.Type{cel.StringType}, urlType,
		cel.UnaryBinding(func(text ref.Val) ref.Val { return resultOf(parseURL(stringOf(text))) }))),
	urlPart("getScheme", func(u urlValue) (string, error) { return u.scheme, nil }),
	urlPart("getHostname", func(u urlValue) (string, error) { return u.hostname, nil }),
	urlPart("getPort", func(u urlValue) (string, error) { return u.port, nil }),
	urlPart("getPath", urlValue.cleanedPath),
}

func urlPart(name string, get func(urlValue) (string, error)) cel.EnvOption {
	return cel.Function(name, cel.MemberOverload("url_"+name, []*cel.Type{urlType}, cel.StringType,
		cel.UnaryBinding(func(value ref.Val) ref.Val {
			u, _ := value.(urlValue)
			part, err := get(u)
			return resultOf(types.String(part), err)
		})))
}

type urlValue struct{ scheme, hostname, port, escapedPath string }

var (
	// Its groups are the origin and the path.
	plainURL = regexp.MustCompile(
		`^([A-Za-z][-+.A-Za-z0-9]*://(?:\[[0-9A-Fa-f:.]+\]|(?:[-\w]+\.)*[-\w]+\.?)(?::[1-9]\d{0,4})?)` +
			`(/[^?#\\\s\p{Cc}]*)?(?:[?#][^\\\s\p{Cc}]*)?$`)
	// Resolvers take such a host, as in 0x7f.1, for an address.
	endsInNumber = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

func parseURL(text string) (urlValue, error) {
	groups := plainURL.FindStringSubmatch(text)
	if groups == nil {
		return urlValue{}, errUnclearURL
	}
	origin, escapedPath := groups[1], groups[2]
	parsed, err := url.Parse(origin)
	if err != nil {
		return urlValue{}, errUnclearURL
	}
	hostname := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	if address, err := netip.ParseAddr(hostname); err == nil {
		hostname = address.Unmap().String()
	} else if endsInNumber.MatchString(hostname) {
		return urlValue{}, errUnclearURL
	}
	return urlValue{parsed.Scheme, hostname, parsed.Port(), escapedPath}, nil
}

func (u urlValue) cleanedPath() (string, error) {
	// Clients resolve dots before they join slashes, if they do, so /a//../b may be /a/b.
	if strings.Contains(u.escapedPath, "//") && strings.Contains(u.escapedPath, "..") {
		return "", errUnclearPath
	}
	cleaned, err := cleanPath("/" + u.escapedPath)
	if err != nil {
		return "", err
	}
	unescaped, err := url.PathUnescape(cleaned)
	if err != nil {
		return "", errUnclearPath
	}
	return unescaped, nil
}

// ConvertToNative implements ref.Val.
func (urlValue) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a URL cannot be converted")
}

// ConvertToType implements ref.Val.
func (urlValue) ConvertToType(ref.Type) ref.Val { return types.NewErr("a URL cannot be converted") }

// Equal implements ref.Val. Two URLs that differ may still lead to one place, so only their parts can be compared.
func (urlValue) Equal(ref.Val) ref.Val { return types.NewErr("compare the parts of a URL") }

// Type implements ref.Val.
func (urlValue) Type() ref.Type { return urlType }

// Value implements ref.Val.
func (u urlValue) Value() any { return u }
