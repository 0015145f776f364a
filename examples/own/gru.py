import torch
from torch import nn

from lipread.recognisers import WordRecogniser


class GRU(WordRecogniser):
    def __init__(self, width, words, size: int, steps: int):
        super().__init__(width, words)
        self.steps, self.gru = steps, nn.GRU(width, size, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * size, len(words)))

    def fit(self, batches, generator, group=None):
        x = torch.cat([batch.stepped(16, motion=0) for batch in batches])
        targets = torch.cat([batch.targets(self.words) for batch in batches])
        optimiser, curve = torch.optim.AdamW(self.parameters(), weight_decay=0.1), []
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=self.steps)
        for rows in torch.randint(len(x), (self.steps, 64), generator=generator):
            logits = self.logits(x[rows] + 0.7 * torch.randn_like(x[rows]))
            loss = nn.functional.cross_entropy(logits, targets[rows], label_smoothing=0.1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            curve.append(-loss.item())
        return curve

    def forward(self, batch):
        return self.logits(batch.stepped(16, motion=0)).log_softmax(-1)

    def logits(self, x):
        return self.head(self.gru(x)[0].mean(1))
