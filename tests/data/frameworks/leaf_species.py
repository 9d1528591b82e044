import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(18)
species = torch.arange(64) % 4
leaves = torch.eye(4)[species] * 3 + 0.5 * torch.randn(64, 4)
model = nn.Sequential(nn.Linear(4, 4), nn.LogSoftmax(dim=1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

for epoch in range(15):
    for i, (x, y) in enumerate(zip(leaves.split(16), species.split(16), strict=True)):
        loss = F.cross_entropy(model(x), y) / 2
        loss.backward()
        if i % 2 == 1:
            optimizer.step()
            optimizer.zero_grad()
print("accuracy:", (model(leaves).argmax(1) == species).float().mean().item())
