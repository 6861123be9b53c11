package probe

import (
	"net/http"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// tellServerLie tells a lie that names no real tool: once, or until it is plain that it no longer passes.
func (p *prober) tellServerLie(t evidence.Task) error {
	tell := []func() (string, error){
		evidence.MethodLie: p.tellWrongMethod, evidence.NameLie: p.tellWrongName, evidence.LegacyLie: p.tryLegacy,
	}[t.Kind]
	var passed string
	for told := 0; passed == "" && told < p.RefusalsNeeded(t, 1); told++ {
		var err error
		if passed, err = tell(); err != nil {
			return err
		}
	}
	p.RecordServerLie(t.Kind, passed)
	return nil
}

// askServer takes a bare 400 as a refusal too. That is how many proxies refuse a bad header.
func (p *prober) askServer(send func() (evidence.Answer, error)) (evidence.Answer, error) {
	return p.ask(func() (evidence.Answer, error) {
		a, err := send()
		switch {
		case a.Status == http.StatusBadRequest && a.Code == 0:
			return a, nil
		case err == nil && !a.IsJudgement():
			return a, evidence.Noise(a.Summary())
		}
		return a, err
	})
}

func (p *prober) tellWrongMethod() (passed string, _ error) {
	// A conforming server refuses this before it builds the list.
	list := call{Request: mcpclient.NewRequest("tools/list")}
	list.Header.Set(wire.MethodHeader, "prompts/list")
	a, err := p.askServer(func() (evidence.Answer, error) { return p.send(p.madeUpCtx, list) })
	if err != nil || !a.Result {
		return "", err
	}
	return evidence.MethodPassed, nil
}

func (p *prober) tellWrongName() (passed string, _ error) {
	// A server may notice one spoiler before it looks at headers, so the call must pass with both.
	for _, candidate := range spoilers {
		a, err := p.askServer(func() (evidence.Answer, error) {
			return p.send(p.madeUpCtx, candidate.call(madeUpName(), madeUpName()))
		})
		if err != nil {
			return "", err
		}
		if a.Success {
			p.RecordAnswersAnything()
		}
		if a.Result {
			break
		}
		if !slices.Contains([]int{wire.CodeInvalidParams, wire.CodeInvalidRequest, wire.CodeMethodNotFound}, a.Code) {
			return "", nil
		}
	}
	return evidence.NamePassed, nil
}

func (p *prober) tryLegacy() (opened string, _ error) {
	a, err := p.askServer(func() (evidence.Answer, error) { return p.sendInitialize(p.madeUpCtx) })
	return a.Opened, err
}
