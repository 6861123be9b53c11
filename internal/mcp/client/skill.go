package client

import (
	"context"

	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// maxAnswerBytes has room for a greeting with the longest instructions, and for the largest entry of a skill.
const maxAnswerBytes = 4 << 20

// GetSkills asks for some skills by their URIs, in a session of its own. With an error, it returns what it could get.
func (c *Client) GetSkills(ctx context.Context, uris []string, options ListOptions) ([][]byte, error) {
	limit := &allowance{limit: maxAnswerBytes}
	session, err := c.connect(ctx, limit, options)
	if err != nil {
		return nil, err
	}
	defer session.close()
	return c.getSkills(ctx, session, uris)
}

// getSkills goes on after a refusal, so that one wrong URI costs no other skill.
func (c *Client) getSkills(ctx context.Context, s *session, uris []string) (entries [][]byte, refusal error) {
	for _, uri := range uris {
		reply, err := s.call(ctx, wire.Skill.GetMethod, Params{URI: uri})
		if err != nil {
			return entries, err
		}
		entry, about := jsonscan.Member(reply.Result, wire.Skill.GetMember), wire.Skill.GetMethod+" for "+c.Quote(uri)
		switch {
		case reply.Result == nil || !reply.Succeeded():
			refusal = c.refusal(reply, about)
		case wire.TextAt(entry, wire.Skill.NameMember) != uri:
			refusal = failure.New(failure.NotMCP, "The server answered %s with a result that lacks this skill.", about)
		default:
			entries = append(entries, entry)
		}
	}
	return entries, refusal
}
