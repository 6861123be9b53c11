package probe

import (
	"net/http"
	"slices"

	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// These are stored, joined, in Memory.StandardPassed.
//
//nolint:gosec // no passwords
const (
	methodPassed = "tools/list passed with the header Mcp-Method: prompts/list"
	namePassed   = "a call whose Mcp-Name named another tool than its body did not get -32020"
)

// tellServerLie tells a lie that names no real tool: once, or until it is plain that it no longer passes.
func (p *prober) tellServerLie(kind taskKind) error {
	tell := [serverLies]func() (string, error){methodLie: p.tellWrongMethod, nameLie: p.tellWrongName, legacyLie: p.tryLegacy}[kind]
	var passed string
	for told := 0; passed == "" && told < refusalsNeeded(1, p.Ledger.server[kind].passed != ""); told++ {
		var err error
		if passed, err = tell(); err != nil {
			return err
		}
	}
	p.Ledger.recordServerLie(kind, passed)
	p.Probed = true
	return nil
}

func refusalsNeeded(usually int, hasPassed bool) int {
	if hasPassed {
		return refusalsToForget
	}
	return usually
}

// askServer takes a bare 400 as a refusal too. That is how many proxies refuse a bad header.
func (p *prober) askServer(send func() (answer, error)) (answer, error) {
	return p.ask(func() (answer, error) {
		a, err := send()
		switch {
		case a.status == http.StatusBadRequest && a.code == 0:
			return a, nil
		case err == nil && !a.isJudgement():
			return a, noise(a.summary())
		}
		return a, err
	})
}

func (p *prober) tellWrongMethod() (passed string, _ error) {
	// A conforming server refuses this before it builds the list.
	list := call{Request: mcpclient.NewRequest("tools/list")}
	list.Header.Set(wire.MethodHeader, "prompts/list")
	a, err := p.askServer(func() (answer, error) { return p.send(p.madeUpCtx, list) })
	if err != nil || !a.result {
		return "", err
	}
	return methodPassed, nil
}

func (p *prober) tellWrongName() (passed string, _ error) {
	// A server may notice one spoiler before it looks at headers, so the call must pass with both.
	for _, candidate := range spoilers {
		a, err := p.askServer(func() (answer, error) { return p.send(p.madeUpCtx, candidate.call(madeUpName(), madeUpName())) })
		if err != nil {
			return "", err
		}
		if a.result {
			p.Ledger.work.answersAnything = a.success
			break
		}
		if !slices.Contains([]int{wire.CodeInvalidParams, wire.CodeInvalidRequest, wire.CodeMethodNotFound}, a.code) {
			return "", nil
		}
	}
	return namePassed, nil
}

func (p *prober) tryLegacy() (opened string, _ error) {
	a, err := p.askServer(func() (answer, error) { return p.sendInitialize(p.madeUpCtx) })
	return a.opened, err
}
