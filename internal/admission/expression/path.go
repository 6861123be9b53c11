package expression

import (
	"path"
	"regexp"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// Refusal is the error of a function that does not take its argument. Each is fixed, so that none quotes a value.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const (
	errUnclearPath Refusal = "a path has a backslash, a control character, an encoded dot or slash, " +
		"or other text that servers read differently"
	errRelativePath Refusal = "a path must begin with a slash"
	errAbsolutePath Refusal = "a path must be relative, and must not leave its folder"
)

const cleanPathFunction, isUnderFunction = "cleanPath", "isUnder"

var pathFunctions = []cel.EnvOption{
	cel.Function(cleanPathFunction, cel.Overload("clean_path", []*cel.Type{cel.StringType}, cel.StringType,
		cel.UnaryBinding(func(text ref.Val) ref.Val {
			cleaned, err := cleanPath(stringOf(text))
			return resultOf(types.String(cleaned), err)
		}))),
	cel.Function(isUnderFunction, cel.Overload("is_under", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType,
		cel.BinaryBinding(func(text, folder ref.Val) ref.Val {
			isInside, err := isUnder(stringOf(text), stringOf(folder))
			return resultOf(types.Bool(isInside), err)
		}))),
}

// stringOf takes an argument whose type CEL has checked.
func stringOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

func resultOf(value ref.Val, err error) ref.Val {
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

var unclearPath = regexp.MustCompile(strings.Join([]string{
	`[\\\p{Cc}\x{FFFD}]`,                         // Windows splits at a backslash, and C ends at a NUL
	`(?i:%(2e|2f|5c|25|00))`,                     // a server may put the path in a URL
	`^[\s\p{Z}\x{FEFF}"'~]|[\s\p{Z}\x{FEFF}"']$`, // or trim it, or expand a home folder
	`(^|/)\.\.[;?#]`,                             // or cut off what follows the dots
	`^[A-Za-z][-+.A-Za-z0-9]*:/`,                 // or take it for a URL, or for a drive
}, "|"))

// A path of these alone is never unclear. That spares most calls the pattern, which takes as long as all the rest.
const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"

func cleanPath(text string) (string, error) {
	if strings.TrimLeft(text, plainCharacters) != "" && unclearPath.MatchString(text) {
		return "", errUnclearPath
	}
	return path.Clean(text), nil
}

// isUnder fails where the answer depends on the server's working directory, so that its negation is safe too.
func isUnder(text, folder string) (bool, error) {
	cleaned, err := cleanPath(text)
	folder = path.Clean(folder)
	switch {
	case err != nil:
		return false, err
	case path.IsAbs(folder) && !path.IsAbs(cleaned):
		return false, errRelativePath
	case !path.IsAbs(folder) && (path.IsAbs(cleaned) || strings.HasPrefix(cleaned+"/", "../")):
		return false, errAbsolutePath
	}
	return folder == "." || strings.HasPrefix(cleaned+"/", strings.TrimSuffix(folder, "/")+"/"), nil
}
