package probe

import (
	"net/http"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// askReal sends a call that names a real tool. Its answer is the stop reply or has the code -32020.
func (p *prober) askReal(t evidence.Task, c call) (evidence.Answer, error) {
	return p.ask(func() (evidence.Answer, error) {
		return p.sendReal(t, func() (evidence.Answer, error) { return p.send(p.ctx, c) })
	})
}

// sendReal takes any other answer for an error, and for a reason to suspect that the tool ran.
func (p *prober) sendReal(t evidence.Task, send func() (evidence.Answer, error)) (evidence.Answer, error) {
	stop := p.calibration().Stop
	if p.GotOddReply(t.Target) {
		if err := p.awaitCalm(); err != nil {
			return evidence.Answer{}, err
		}
	}
	a, err := send()
	// Proxies refuse a repeated header in their own way, and servers a number that is out of range.
	isOwnRefusal := t.Kind == evidence.RepeatedTask && a.Code == 0 ||
		t.Kind == evidence.UnsafeIntegerTask && !a.SameAs(stop)
	if isOwnRefusal && a.Status == http.StatusBadRequest && !a.Result {
		a.Code, err = wire.CodeHeaderMismatch, nil
	}
	switch {
	case err != nil:
		return a, err
	case a.Result:
		p.RecordHalt(t.Target)
		return a, errMayHaveRun
	case a.Code == wire.CodeHeaderMismatch:
		p.Answered(t.Target)
		return evidence.Answer{Status: a.Status, Code: a.Code}, nil
	case a.SameAs(stop):
		p.Answered(t.Target)
		return stop, nil
	}
	return a, p.suspect(t, a)
}

// awaitCalm lets a tool be tried again only once a made-up name gets the stop reply.
// The pause lets a rate limit recover from that call.
func (p *prober) awaitCalm() error {
	if err := p.confirmCalibration(); err != nil {
		return err
	}
	return p.pause(time.Second)
}

// secondLook is how long made-up names are called before a tool is quarantined, since that lasts until a person acts.
const secondLook = 3 * time.Second

// suspect counts an odd reply against a tool, unless made-up names get it too.
func (p *prober) suspect(t evidence.Task, a evidence.Answer) error {
	reply, asked := a.Summary(), time.Now()
	err := p.confirmCalibration()
	if a.Code != 0 && p.TimesHeard(reply, asked) > 0 {
		return evidence.Noise(reply) // the server is up, and turns everything away
	}
	for p.IsOneShort(t.Target) && err == nil && !p.IsUsualNoise(reply, asked) && time.Since(asked) < secondLook {
		err = p.confirmCalibration()
	}
	if p.Suspect(t, reply, p.IsUsualNoise(reply, asked), time.Now()) {
		return errMayHaveRun
	}
	return evidence.Noise(reply)
}
